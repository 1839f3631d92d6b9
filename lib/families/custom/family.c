/* Makes a family of a description. */
#include "families/custom/family.h"

#include <stdlib.h>

#include "base/hash.h"
#include "model/config.h"
#include "model/nearest.h"
#include "model/recorded_family.h"

static const ksi_trait dtype_trait = {"dtype", ksi_dtype_names, KSI_DTYPE_COUNT, .quiet = true,
                                      .distance = 4};

static void announce_default(const ksi_custom_family *custom, const ks_config *config,
                             const char *reason)
{
    ksi_text text = {0};
    ksi_config_print(&text, config);
    if (!text.failed && !atomic_exchange(&custom->memory->warned_of_default, true))
        ksi_log(
            custom->stated_defaults ? KS_LOG_WARNING : KS_LOG_INFO,
            "the default of %s is not legal, since %s; the nearest that is, %s, takes its place",
            custom->family.name, reason, text.data);
    free(text.data);
}

static void default_config(const ks_device *device, const ks_problem *problem, ks_config *config)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    *config = custom->default_config;
    const char *reason = ksi_custom_why_illegal(device, problem, config);
    if (reason &&
        ksi_config_make_legal(device, problem, 0, custom->stated_defaults, config) == KS_OK)
        announce_default(custom, config, reason);
}

static ks_status fail_unusable(const ks_family *family)
{
    return ksi_fail(KS_ERROR_UNSUPPORTED, "the kernel of %s cannot be run: %s", family->name,
                    ksi_json_string_at(ksi_custom(family)->json, "unusable_kernel"));
}

static ks_status to_json(const ks_family *family, json_t **description)
{
    const ksi_custom_family *custom = ksi_custom(family);
    *description = NULL;
    if (json_object_get(custom->json, "unusable_kernel") && !custom->kernel)
        return fail_unusable(family);
    *description = json_incref(custom->json);
    return KS_OK;
}

static void destroy(ks_family *family)
{
    ksi_custom_family *custom = (ksi_custom_family *)family;
    for (size_t i = 0; i < family->parameter_count; i++) {
        free((void *)custom->parameters[i].values);
        free((void *)custom->value_lists[i].items);
    }
    for (size_t i = 0; i < custom->restriction_count; i++) {
        ksi_expression_destroy(custom->restrictions[i].expression);
        free(custom->restrictions[i].reason);
    }
    free(custom->restrictions);
    for (size_t i = 0; i < custom->metric_count; i++)
        ksi_expression_destroy(custom->metrics[i].expression);
    for (size_t i = 0; i < custom->metric_signal_count; i++)
        free(custom->metric_signals[i]);
    for (size_t axis = 0; axis < 3; axis++) {
        ksi_expression_destroy(custom->geometry.block[axis]);
        ksi_expression_destroy(custom->geometry.grid[axis]);
        ksi_expression_destroy(custom->geometry.grid_divisor[axis]);
    }
    ksi_expression_destroy(custom->geometry.shared_bytes);
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        ksi_expression_destroy(custom->arguments[i].count);
        ksi_expression_destroy(custom->arguments[i].value);
        ksi_expression_destroy(custom->arguments[i].expected_value);
        free(custom->arguments[i].generated);
        free(custom->arguments[i].fields);
    }
    ks_family_release(custom->reference_rule.kernel);
    if (custom->memory)
        ksi_custom_forget_generated(custom->memory);
    free(custom->memory);
    free(custom->program.text);
    ksi_source_stamp_clear(&custom->source);
    json_decref(custom->json);
    free(custom);
}

static ks_status refuse_build(const ks_device *device, const ks_problem *problem,
                              const ks_config *config, ksi_build *build)
{
    (void)device, (void)config, (void)build;
    return fail_unusable(problem->family);
}

static ks_status refuse_test(const ks_problem *problem, ksi_test *test)
{
    (void)test;
    return fail_unusable(problem->family);
}

#define SPACE_OPS                                                                                  \
    .enumerate = ksi_custom_enumerate, .default_config = default_config,                           \
    .why_illegal = ksi_custom_why_illegal, .derive = ksi_custom_derive, .to_json = to_json,        \
    .destroy = destroy
#define LAUNCH_OPS .launch = ksi_custom_launch, .test_launch = ksi_custom_test_launch

static const ksi_family_ops space_ops = {SPACE_OPS};
static const ksi_family_ops kernel_ops = {SPACE_OPS,
                                          LAUNCH_OPS,
                                          .build = ksi_custom_build,
                                          .test = ksi_custom_test,
                                          .check_signature = ksi_custom_check_signature,
                                          .explain_compile_error =
                                              ksi_custom_explain_compile_error};
static const ksi_family_ops unusable_kernel_ops = {SPACE_OPS, LAUNCH_OPS, .build = refuse_build,
                                                   .test = refuse_test};

static ks_status read_parameters(ksi_custom_family *custom)
{
    const char *name;
    json_t *parameter;
    json_object_foreach (json_object_get(custom->json, "parameters"), name, parameter) {
        const json_t *list = json_object_get(parameter, "values");
        size_t index = custom->family.parameter_count++, count = json_array_size(list);
        ks_value *values = calloc(count, sizeof *values);
        ksi_datum *items = calloc(count, sizeof *items);
        custom->parameters[index] = (ks_parameter){name, values, count};
        custom->value_lists[index] = (ksi_datum){KSI_DATUM_LIST, count, .items = items};
        if (!values || !items)
            return ksi_out_of_memory();
        for (size_t i = 0; i < count; i++) {
            ksi_value_from_json(json_array_get(list, i), &values[i]);
            items[i] = ksi_datum_of(&values[i]);
        }
        custom->default_config.index[index] = (uint16_t)ksi_json_number_at(parameter, "default");
        if (json_is_true(json_object_get(parameter, "states_default")))
            custom->stated_defaults |= UINT64_C(1) << index;
    }
    return KS_OK;
}

static ks_status read_sizes(ksi_custom_family *custom)
{
    const char *name;
    json_t *size;
    json_object_foreach (json_object_get(custom->json, "sizes"), name, size) {
        /* T1 does not name its sizes, so it is free to have a parameter x. */
        size_t index = custom->family.size_count++;
        if (ksi_family_find_parameter(&custom->family, name) >= 0 &&
            strcmp(name, ksi_bare_size_names[index]) != 0)
            return ksi_fail(KS_ERROR_ARGUMENT, "%s is both a size and a parameter", name);
        int64_t fallback = json_integer_value(size);
        custom->sizes[index] = (ksi_size){name, .fallback = fallback ? fallback : KSI_REQUIRED};
    }
    return KS_OK;
}

static ks_status read_restrictions(ksi_custom_family *custom)
{
    const json_t *texts = json_object_get(custom->json, "restrictions");
    custom->restrictions = calloc(json_array_size(texts) + 1, sizeof *custom->restrictions);
    if (!custom->restrictions)
        return ksi_out_of_memory();
    for (size_t i = 0; i < json_array_size(texts); i++) {
        ksi_restriction *restriction = &custom->restrictions[custom->restriction_count++];
        const char *text = json_string_value(json_array_get(texts, i));
        KSI_TRY(ksi_custom_compile(custom, text, &restriction->uses, &restriction->expression));
        ksi_text reason = {0};
        ksi_text_printf(&reason, "the restriction \"%s\" does not hold", text);
        KSI_TRY(ksi_text_finish(&reason, &restriction->reason));
    }
    return KS_OK;
}

static ks_status read_hints(ksi_custom_family *custom)
{
    size_t index;
    json_t *hint;
    json_array_foreach (json_object_get(custom->json, "hints"), index, hint) {
        const char *name = ksi_json_string_at(hint, "parameter");
        int parameter = ksi_family_find_parameter(&custom->family, name);
        if (parameter < 0)
            return ksi_fail(KS_ERROR_ARGUMENT, "a hint names %s, which is no parameter", name);
        custom->hints[custom->family.hint_count++] =
            (ksi_hint){(ks_bottleneck)ksi_json_number_at(hint, "bottleneck"), (size_t)parameter,
                       (int)ksi_json_number_at(hint, "direction")};
    }
    return KS_OK;
}

static ks_status create_reference_kernel(ksi_custom_family *custom)
{
    json_t *json = ksi_custom_describe_reference(custom);
    ks_status status =
        json ? ks_family_create(&(ks_description){.json = json}, &custom->reference_rule.kernel)
             : ksi_out_of_memory();
    json_decref(json);
    if (status != KS_OK)
        return ksi_fail_in(status, "the reference kernel");
    custom->reference_rule.kernel->answer_depends_on = custom->family.answer_depends_on;

    /* Logged verdicts hold only for the reference that gave them. */
    custom->family.test_hash =
        ksi_mix(custom->family.test_hash ^ custom->reference_rule.kernel->source_hash);
    return KS_OK;
}

static ks_status read_kernel(ksi_custom_family *custom)
{
    custom->family.ops = &kernel_ops;
    KSI_TRY(ksi_custom_read_arguments(custom));
    KSI_TRY(ksi_custom_read_check(custom));
    KSI_TRY(ksi_custom_read_kernel(custom));
    bool has_reference_kernel = json_object_get(json_object_get(custom->json, "check"), "kernel");
    return has_reference_kernel ? create_reference_kernel(custom) : KS_OK;
}

static ks_status read_code(ksi_custom_family *custom)
{
    custom->kernel = json_object_get(custom->json, "kernel");
    if (custom->kernel && custom->callbacks.measure)
        return ksi_fail(KS_ERROR_ARGUMENT, "a family has a kernel or a host function, not both");
    if (custom->kernel)
        return read_kernel(custom);
    if (custom->callbacks.generate)
        return ksi_fail(KS_ERROR_ARGUMENT, "a generator needs a kernel, even one with no code");
    if (custom->callbacks.measure)
        custom->family.source_hash =
            ksi_hash_string(KSI_HASH_START, ksi_json_string_at(custom->json, "version"));
    else if (json_object_get(custom->json, "unusable_kernel"))
        custom->family.ops = &unusable_kernel_ops;
    return KS_OK;
}

static ks_status fill(ksi_custom_family *custom, json_t *description)
{
    custom->memory = malloc(sizeof *custom->memory);
    if (!custom->memory)
        return ksi_out_of_memory();
    *custom->memory = (ksi_custom_memory){.lock = PTHREAD_MUTEX_INITIALIZER};

    /* Members never change, so copying the lists of them is a snapshot. */
    const char *key;
    json_t *section;
    custom->json = json_object();
    json_object_foreach (description, key, section) {
        ksi_json_put(&custom->json, key, json_copy(section));
        if (!custom->json || !json_equal(json_object_get(custom->json, key), section))
            return ksi_out_of_memory();
    }

    const json_t *objective = json_object_get(custom->json, "objective");
    custom->family.name = ksi_json_string_at(custom->json, "name");
    custom->family.objective = ksi_json_string_at(objective, "signal");
    custom->family.maximize = json_is_true(json_object_get(objective, "maximize"));
    KSI_TRY(read_parameters(custom));
    KSI_TRY(read_sizes(custom));
    KSI_TRY(read_restrictions(custom));
    KSI_TRY(read_hints(custom));
    KSI_TRY(ksi_custom_read_metrics(custom));
    return read_code(custom);
}

ks_status ks_family_create(const ks_description *description, ks_family **family)
{
    KSI_REQUIRE_OUT(family);
    KSI_REQUIRE(description);
    ksi_custom_family *custom = calloc(1, sizeof *custom);
    if (!custom)
        return ksi_out_of_memory();
    custom->callbacks = description->callbacks;
    custom->default_config.family = &custom->family;
    custom->family = (ks_family){.refs = 1,
                                 .ops = &space_ops,
                                 .parameters = custom->parameters,
                                 .sizes = custom->sizes,
                                 .traits = &dtype_trait,
                                 .trait_count = 1,
                                 .hints = custom->hints,
                                 .measure = description->callbacks.measure,
                                 .measure_user = description->callbacks.measure_user};

    ks_status status = fill(custom, description->json);
    if (status == KS_OK) {
        *family = &custom->family;
        return KS_OK;
    }
    destroy(&custom->family);
    return ksi_fail_in(status, "%s", ksi_description_origin(description->json));
}
