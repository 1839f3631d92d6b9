/* What the output of a user's kernel is compared with. */
#include <stdlib.h>

#include "base/hash.h"
#include "families/custom/family.h"
#include "model/config.h"

/* Leaves the hash alone for NULL, so that a description that uses no key newer than release 1.0
 * still matches the trial logs of that release. */
static uint64_t hash_if_given(uint64_t hash, const char *text)
{
    return text ? ksi_hash_string(hash, text) : hash;
}

/* Arrays count by their length alone, since hosts fill them at random. */
static uint64_t hash_test(const ksi_custom_family *custom)
{
    const json_t *check = json_object_get(custom->json, "check");
    double absolute = json_number_value(json_object_get(check, "absolute"));
    double relative = json_number_value(json_object_get(check, "relative"));
    uint64_t hash = ksi_hash(KSI_HASH_START, &absolute, sizeof absolute);
    hash = ksi_hash(hash, &relative, sizeof relative);
    hash = ksi_hash_optional(hash, ksi_json_string_at(check, "reference"));
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        const ksi_custom_argument *argument = &custom->arguments[i];
        const json_t *json = json_array_get(json_object_get(custom->json, "arguments"), i);
        const int64_t facts[] = {argument->kind, argument->dtype, argument->data_count,
                                 argument->expected_count};
        for (size_t j = 0; j < KSI_COUNT(facts); j++)
            hash = ksi_mix(hash + (uint64_t)facts[j]);
        hash = ksi_hash_optional(hash, ksi_json_string_at(json, "count"));
        hash = ksi_hash_optional(hash, ksi_json_string_at(json, "value"));
        if (argument->kind == KS_ARGUMENT_SCALAR && argument->data)
            hash = ksi_hash(hash, argument->data,
                            (size_t)argument->data_count * ksi_dtype_size(argument->dtype));
        hash = hash_if_given(hash, ksi_json_string_at(json, "expected_value"));
        hash = hash_if_given(hash, ksi_json_string_at(json, "fields"));
    }
    hash = hash_if_given(hash, ksi_json_string_at(check, "depends_on"));
    hash = hash_if_given(hash, ksi_json_string_at(json_object_get(check, "kernel"), "entry"));
    return hash + json_is_true(json_object_get(check, "waived"));
}

static ksi_reference choose_reference(const ksi_custom_family *custom, const json_t *check)
{
    bool has_output = false, has_expected = false;
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        const ksi_custom_argument *argument = &custom->arguments[i];
        has_output |= argument->kind == KS_ARGUMENT_OUTPUT || argument->kind == KS_ARGUMENT_INOUT;
        has_expected |= argument->expected || argument->expected_value;
    }
    if (json_is_true(json_object_get(check, "waived")))
        return KSI_REFERENCE_WAIVED;
    if (custom->callbacks.verify)
        return KSI_REFERENCE_CALLBACK;
    if (!has_output && custom->described_argument_count > 0)
        ksi_log(KS_LOG_WARNING,
                "%s has no output or inout argument, so no candidate can be found wrong",
                custom->family.name);
    return has_expected || !has_output ? KSI_REFERENCE_DATA : KSI_REFERENCE_CONFIG;
}

/* `names` is a list with commas, which this overwrites. */
static ks_status read_dependencies(ksi_custom_family *custom, char *names)
{
    for (char *name; (name = strsep(&names, ","));) {
        name = ksi_trim(name);
        int parameter = ksi_family_find_parameter(&custom->family, name);
        if (parameter >= 0)
            custom->family.answer_depends_on |= UINT64_C(1) << parameter;
        else if (*name)
            return ksi_fail(KS_ERROR_ARGUMENT, "depends_on names %s, which is no parameter", name);
    }
    return KS_OK;
}

ks_status ksi_custom_read_check(ksi_custom_family *custom)
{
    const json_t *check = json_object_get(custom->json, "check");
    custom->family.test_hash = hash_test(custom);
    custom->reference = choose_reference(custom, check);
    if (custom->reference == KSI_REFERENCE_CONFIG)
        custom->family.reference_rule = &custom->reference_rule;
    if (custom->reference == KSI_REFERENCE_CALLBACK) /* it sees the whole configuration */
        custom->family.answer_depends_on = ~(ksi_parameter_set)0;

    char *names;
    KSI_TRY(ksi_copy_string(ksi_json_string_at(check, "depends_on"), &names));
    ks_status status = read_dependencies(custom, names);
    free(names);
    KSI_TRY(status);

    const char *named = ksi_json_string_at(check, "reference");
    status = named ? ksi_config_parse(&custom->family, named, &custom->default_config,
                                      &custom->reference_rule.named)
                   : KS_OK;
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "the reference");
}

/* The first list and then the second, or NULL if out of memory. */
static json_t *join_lists(const json_t *first, const json_t *second, const char *key)
{
    json_t *list = json_array();
    if (json_array_extend(list, json_object_get(first, key)) == 0 &&
        json_array_extend(list, json_object_get(second, key)) == 0)
        return list;
    json_decref(list);
    return NULL;
}

/* The reference kernel's settings, with the source of the family's if it has none. */
static json_t *complete_kernel(const json_t *own, json_t *reference)
{
    if (json_object_get(reference, "source"))
        return json_incref(reference);
    json_t *kernel =
        json_pack("{sO sO* so so}", "source", json_object_get(own, "source"), "file",
                  json_object_get(own, "file"), "options", join_lists(own, reference, "options"),
                  "include_dirs", join_lists(own, reference, "include_dirs"));
    if (json_object_update_missing(kernel, reference) == 0)
        return kernel;
    json_decref(kernel);
    return NULL;
}

json_t *ksi_custom_describe_reference(const ksi_custom_family *custom)
{
    const json_t *own = custom->json;
    json_t *kernel = json_object_get(json_object_get(own, "check"), "kernel");
    return json_pack("{sO sO sO sO sO so s{sb} sb}", "name", json_object_get(kernel, "entry"),
                     "sizes", json_object_get(own, "sizes"), "parameters",
                     json_object_get(own, "parameters"), "arguments",
                     json_object_get(own, "arguments"), "blobs", json_object_get(own, "blobs"),
                     "kernel", complete_kernel(custom->kernel, kernel), "check", "waived", true,
                     "is_reference", true);
}

ks_status ksi_custom_test(const ks_problem *problem, ksi_test *test)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    KSI_TRY(ksi_custom_describe_buffers(problem, test));
    const json_t *check = json_object_get(custom->json, "check");
    for (ksi_buffer *buffer = test->buffers; buffer < test->buffers + test->buffer_count;
         buffer++) {
        buffer->absolute = json_number_value(json_object_get(check, "absolute"));
        buffer->relative = json_number_value(json_object_get(check, "relative"));
        buffer->has_default_tolerance = buffer->absolute + buffer->relative == 0;
    }
    test->reference = custom->reference;
    test->verify = custom->callbacks.verify;
    test->user = custom->callbacks.verify_user;
    return KS_OK;
}
