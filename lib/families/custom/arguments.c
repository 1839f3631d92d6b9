/* The data on which a user's kernel is checked and timed. All configurations share it, so its
 * expressions cannot depend on one: there, a parameter stands for the list of its values. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "families/custom/family.h"
#include "model/config.h"
#include "model/problem.h"

enum { MAX_CONSTANT_BYTES = 64 << 10 };
#define MAX_ELEMENTS (INT64_C(1) << 48)

/* Integers are kept small and positive, to suit every width. */
static const double random_integer_mean = 32, random_integer_deviation = 8;

/* Room for sums taken in another order. Integers must be exact. */
static double usual_tolerance(ks_dtype dtype)
{
    static const double tolerances[KSI_DTYPE_COUNT] = {
        [KS_F16] = 1e-2,  [KS_BF16] = 5e-2,  [KS_F32] = 1e-4,
        [KS_F64] = 1e-10, [KS_E4M3] = 0.125, [KS_E5M2] = 0.25};
    return tolerances[dtype];
}

static ks_status evaluate_count(const ksi_custom_argument *argument, const ksi_datum *variables,
                                int64_t *count)
{
    *count = argument->data ? argument->data_count : argument->expected_count;
    if (argument->count)
        KSI_TRY(ksi_expression_integer(argument->count, variables, count));
    if (*count < 0 || *count > MAX_ELEMENTS)
        return ksi_fail(KS_ERROR_ARGUMENT, "it cannot have %lld elements", (long long)*count);
    if (argument->data && argument->data_count != *count)
        return ksi_fail(KS_ERROR_ARGUMENT, "it has %lld elements here, but its data has %lld",
                        (long long)*count, (long long)argument->data_count);
    if (argument->expected && argument->expected_count != *count)
        return ksi_fail(KS_ERROR_ARGUMENT, "it has %lld elements here, but %lld are expected",
                        (long long)*count, (long long)argument->expected_count);
    return KS_OK;
}

static ks_status evaluate_element(const ksi_custom_argument *argument, const ksi_datum *variables,
                                  ks_value *value, void *element)
{
    KSI_TRY(ksi_expression_value(argument->value, variables, value));
    return ksi_value_store(value, argument->dtype, element);
}

static ks_status store_scalar(const ksi_custom_argument *argument, const ksi_datum *variables,
                              void *element)
{
    ks_value value;
    if (argument->value)
        return evaluate_element(argument, variables, &value, element);
    memcpy(element, argument->data, ksi_dtype_size(argument->dtype));
    return KS_OK;
}

static ks_status generate_constant(ksi_custom_argument *argument, const ksi_datum *variables,
                                   int64_t count, uint64_t seed)
{
    size_t size = ksi_dtype_size(argument->dtype);
    argument->data = argument->generated = calloc((size_t)count, size);
    argument->data_count = count;
    if (!argument->generated)
        return ksi_out_of_memory();
    ks_value value;
    if (argument->value)
        KSI_TRY(ksi_expression_value(argument->value, variables, &value));
    for (int64_t i = 0; i < count; i++) {
        double random = 2 * ksi_random_real(&seed) - 1;
        if (!argument->value && ksi_dtype_is_real(argument->dtype))
            value = (ks_value){.type = KS_VALUE_REAL, .real = random};
        else if (!argument->value)
            value = (ks_value)KSI_INTEGER(
                (int64_t)(random_integer_mean + random * random_integer_deviation));
        KSI_TRY(ksi_value_store(&value, argument->dtype, (char *)argument->generated + i * size));
    }
    return KS_OK;
}

/* A constant is part of the loaded kernel, which serves all problems. So it is made once, and
 * sizes have their defaults in it. */
static ks_status add_constant(ksi_custom_family *custom, ksi_custom_argument *argument)
{
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ks_problem problem = ksi_problem_begin(&custom->family);
    ksi_custom_bind(&problem, NULL, variables);
    for (size_t i = 0; i < custom->family.size_count; i++)
        if (problem.size[i] == KSI_REQUIRED) /* no number, so that using it is an error */
            variables[KSI_SLOT_SIZES + i] = ksi_datum_of(&(ks_value)KSI_STRING(""));
    int64_t count;
    KSI_TRY(evaluate_count(argument, variables, &count));
    size_t size = (size_t)count * ksi_dtype_size(argument->dtype);
    if (size == 0 || size > MAX_CONSTANT_BYTES)
        return ksi_fail(KS_ERROR_LIMIT, "a constant must have 1 to %d bytes", MAX_CONSTANT_BYTES);
    if (!argument->data)
        KSI_TRY(generate_constant(argument, variables, count, custom->constant_count));

    custom->constants[custom->constant_count++] =
        (ksi_constant){argument->name, argument->data, size};
    custom->constants_hash =
        ksi_hash(ksi_hash_string(custom->constants_hash, argument->name), argument->data, size);
    return KS_OK;
}

static ks_status read_argument(ksi_custom_family *custom, const json_t *json,
                               ksi_custom_argument *argument)
{
    const json_t *data = ksi_custom_blob(custom, json, "data");
    const json_t *expected = ksi_custom_blob(custom, json, "expected");
    ks_dtype dtype = (ks_dtype)ksi_json_number_at(json, "dtype");
    *argument = (ksi_custom_argument){
        .name = ksi_json_string_at(json, "name"),
        .kind = (ks_argument_kind)ksi_json_number_at(json, "kind"),
        .dtype = dtype,
        .data = json_string_value(data),
        .data_count = (int64_t)(json_string_length(data) / ksi_dtype_size(dtype)),
        .expected = json_string_value(expected),
        .expected_count = (int64_t)(json_string_length(expected) / ksi_dtype_size(dtype)),
    };
    KSI_TRY(ksi_custom_compile(custom, ksi_json_string_at(json, "count"), NULL, &argument->count));
    KSI_TRY(ksi_custom_compile(custom, ksi_json_string_at(json, "value"), NULL, &argument->value));
    if (argument->kind == KS_ARGUMENT_CONSTANT)
        return add_constant(custom, argument);
    custom->family.argument_count++;
    return KS_OK;
}

/* For kernels in which a parameter says whether a table is read from constant or global memory. */
static void share_constant(const ksi_custom_family *custom, ksi_custom_argument *input)
{
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        const ksi_custom_argument *constant = &custom->arguments[i];
        if (constant->kind == KS_ARGUMENT_CONSTANT && constant->dtype == input->dtype &&
            strcmp(constant->name, input->name) == 0) {
            input->data = constant->data;
            input->data_count = constant->data_count;
        }
    }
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
            hash = ksi_hash(hash, argument->data, ksi_dtype_size(argument->dtype));
    }
    return hash;
}

static void warn_if_unchecked(const ksi_custom_family *custom)
{
    for (size_t i = 0; i < custom->described_argument_count; i++)
        if (custom->arguments[i].kind == KS_ARGUMENT_OUTPUT ||
            custom->arguments[i].kind == KS_ARGUMENT_INOUT)
            return;
    if (custom->described_argument_count > 0 && !custom->callbacks.verify)
        ksi_log(KS_LOG_WARNING,
                "%s has no output or inout argument, so no candidate can be found wrong",
                custom->family.name);
}

ks_status ksi_custom_read_arguments(ksi_custom_family *custom)
{
    size_t index;
    json_t *json;
    json_array_foreach (json_object_get(custom->json, "arguments"), index, json) {
        ksi_custom_argument *argument = &custom->arguments[custom->described_argument_count++];
        ks_status status = read_argument(custom, json, argument);
        if (status != KS_OK)
            return ksi_fail_in(status, "the argument %s", argument->name);
    }
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        ksi_custom_argument *argument = &custom->arguments[i];
        if (argument->kind != KS_ARGUMENT_SCALAR && !argument->data && !argument->value)
            share_constant(custom, argument);
    }
    custom->family.test_hash = hash_test(custom);
    warn_if_unchecked(custom);

    const char *reference = ksi_json_string_at(json_object_get(custom->json, "check"), "reference");
    ks_status status = reference ? ksi_config_parse(&custom->family, reference,
                                                    &custom->default_config, &custom->reference)
                                 : KS_OK;
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "the reference");
}

static ks_status describe_buffer(const ksi_custom_argument *argument, const ksi_datum *variables,
                                 ksi_buffer *buffer, uint64_t *scalar)
{
    static const ksi_buffer_role roles[] = {
        [KS_ARGUMENT_INPUT] = KSI_BUFFER_INPUT,   [KS_ARGUMENT_OUTPUT] = KSI_BUFFER_OUTPUT,
        [KS_ARGUMENT_INOUT] = KSI_BUFFER_INOUT,   [KS_ARGUMENT_SCALAR] = KSI_BUFFER_HOST,
        [KS_ARGUMENT_CONSTANT] = KSI_BUFFER_HOST,
    };
    *buffer = (ksi_buffer){
        .name = argument->name,
        .role = roles[argument->kind],
        .dtype = argument->dtype,
        .count = argument->data_count,
        .data = argument->data,
        .mean = ksi_dtype_is_real(argument->dtype) ? 0 : random_integer_mean,
        .deviation = ksi_dtype_is_real(argument->dtype) ? 1 : random_integer_deviation,
        .expected = argument->expected,
    };
    if (argument->kind == KS_ARGUMENT_CONSTANT)
        return KS_OK;
    if (argument->kind == KS_ARGUMENT_SCALAR) {
        buffer->count = 1;
        buffer->data = scalar;
        return store_scalar(argument, variables, scalar);
    }
    if (argument->value) {
        ks_value value;
        KSI_TRY(evaluate_element(argument, variables, &value, scalar));
        buffer->mean = ksi_value_number(&value);
        buffer->deviation = 0;
    }
    return evaluate_count(argument, variables, &buffer->count);
}

ks_status ksi_custom_test(const ks_problem *problem, ksi_test *test)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    const json_t *check = json_object_get(custom->json, "check");
    double absolute = json_number_value(json_object_get(check, "absolute"));
    double relative = json_number_value(json_object_get(check, "relative"));
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, NULL, variables);

    bool has_expected = false;
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        ksi_buffer *buffer = &test->buffers[test->buffer_count++];
        ks_status status =
            describe_buffer(&custom->arguments[i], variables, buffer, &test->scalars[i]);
        if (status != KS_OK)
            return ksi_fail_in(status, "the argument %s", buffer->name);
        buffer->absolute = absolute + relative > 0 ? absolute : usual_tolerance(buffer->dtype);
        buffer->relative = absolute + relative > 0 ? relative : usual_tolerance(buffer->dtype);
        has_expected |= buffer->expected != NULL;
    }
    test->verify = custom->callbacks.verify;
    test->user = custom->callbacks.verify_user;
    test->reference_config = custom->reference.family ? &custom->reference : NULL;
    test->reference = test->verify   ? KSI_REFERENCE_CALLBACK
                      : has_expected ? KSI_REFERENCE_DATA
                                     : KSI_REFERENCE_CONFIG;
    return KS_OK;
}

ks_status ksi_custom_test_launch(const ks_device *device, const ks_problem *problem,
                                 const ks_config *config, void *const *buffers, ksi_launch *launch)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, NULL, variables);

    /* Each argument gets eight bytes of `params`, which is hashed and so must hold no garbage. */
    _Static_assert(KSI_MAX_ARGUMENTS * sizeof(uint64_t) <= KSI_PARAMS_BYTES, "they must fit");
    memset(launch->params, 0, sizeof launch->params);
    for (size_t i = 0; i < KSI_MAX_ARGUMENTS; i++)
        launch->argument_storage[i] = launch->params + i * sizeof(uint64_t);

    void **next = launch->argument_storage;
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        const ksi_custom_argument *argument = &custom->arguments[i];
        void *address = buffers ? buffers[i] : NULL;
        ks_status status = KS_OK;
        if (argument->kind == KS_ARGUMENT_SCALAR)
            status = store_scalar(argument, variables, *next++);
        else if (argument->kind != KS_ARGUMENT_CONSTANT)
            memcpy(*next++, &address, sizeof address);
        if (status != KS_OK)
            return ksi_fail_in(status, "the argument %s", argument->name);
    }
    return ksi_custom_launch(device, problem, config, launch->argument_storage, launch);
}
