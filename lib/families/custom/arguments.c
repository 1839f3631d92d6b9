/* The data on which a user's kernel is checked and timed. All configurations share it, so its
 * expressions cannot depend on one: there, a parameter stands for the list of its values. */
#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "families/custom/family.h"
#include "model/problem.h"

enum { MAX_CONSTANT_BYTES = 64 << 10, MAX_FIELDS = 256 };
#define MAX_ELEMENTS (INT64_C(1) << 48)

/* Integers are kept small and positive, to suit every width. */
static const double random_integer_mean = 32, random_integer_deviation = 8;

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
    if (argument->fields && *count % (int64_t)argument->struct_bytes != 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "its %lld bytes are no whole number of structs of %zu",
                        (long long)*count, argument->struct_bytes);
    if (argument->expected && argument->expected_count != *count)
        return ksi_fail(KS_ERROR_ARGUMENT, "it has %lld elements here, but %lld are expected",
                        (long long)*count, (long long)argument->expected_count);
    return KS_OK;
}

static ks_status evaluate_element(const ksi_expression *expression, const ksi_datum *variables,
                                  ks_dtype dtype, ks_value *value, void *element)
{
    KSI_TRY(ksi_expression_value(expression, variables, value));
    return ksi_value_store(value, dtype, element);
}

static ks_status evaluate_elements(const ksi_expression *expression, ksi_datum *variables,
                                   ks_dtype dtype, int64_t count, char *elements)
{
    for (int64_t i = 0; i < count; i++, elements += ksi_dtype_size(dtype)) {
        ks_value value;
        variables[KSI_SLOT_INDEX] = (ksi_datum){KSI_DATUM_INTEGER, .integer = i};
        ks_status status = evaluate_element(expression, variables, dtype, &value, elements);
        if (status != KS_OK)
            return ksi_fail_in(status, "element %lld", (long long)i);
    }
    return KS_OK;
}

/* Points *bytes at the scalar. One that fits is copied to `word`, which the caller has zeroed. */
static ks_status find_scalar(const ksi_custom_argument *argument, const ksi_datum *variables,
                             void *word, const void **bytes)
{
    ks_value value;
    *bytes = word;
    if (!argument->data)
        return evaluate_element(argument->value, variables, argument->dtype, &value, word);
    size_t size = (size_t)argument->data_count * ksi_dtype_size(argument->dtype);
    if (size <= sizeof(uint64_t))
        memcpy(word, argument->data, size);
    else
        *bytes = argument->data;
    return KS_OK;
}

static ks_status generate_constant(ksi_custom_argument *argument, ksi_datum *variables,
                                   int64_t count, uint64_t seed)
{
    size_t size = ksi_dtype_size(argument->dtype);
    argument->data = argument->generated = calloc((size_t)count, size);
    argument->data_count = count;
    if (!argument->generated)
        return ksi_out_of_memory();
    if (argument->value)
        return evaluate_elements(argument->value, variables, argument->dtype, count,
                                 argument->generated);
    for (int64_t i = 0; i < count; i++) {
        double random = 2 * ksi_random_real(&seed) - 1;
        ks_value value = {.type = KS_VALUE_REAL, .real = random};
        if (!ksi_dtype_is_real(argument->dtype))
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
        (ksi_constant){argument->name, argument->data, size,
                       .is_optional = json_object_get(custom->json, "is_reference")};
    custom->constants_hash =
        ksi_hash(ksi_hash_string(custom->constants_hash, argument->name), argument->data, size);
    return KS_OK;
}

/* `names` is taken apart. */
static ks_status read_fields(char *names, ksi_custom_argument *argument)
{
    size_t capacity = 0;
    for (char *name; (name = strsep(&names, ","));) {
        name = ksi_trim(name);
        if (strcmp(name, "pad") == 0) {
            argument->struct_bytes++;
            continue;
        }
        ks_dtype dtype = ksi_dtype_parse(name);
        if (!dtype)
            return ksi_fail(KS_ERROR_ARGUMENT, "its field \"%s\" is neither a dtype nor pad", name);
        if (argument->field_count == MAX_FIELDS)
            return ksi_fail(KS_ERROR_LIMIT, "it has more than the limit of %d fields", MAX_FIELDS);
        KSI_TRY(KSI_RESERVE(argument->fields, capacity, argument->field_count + 1));
        argument->fields[argument->field_count++] = (ksi_field){dtype, argument->struct_bytes};
        argument->struct_bytes += ksi_dtype_size(dtype);
    }
    return argument->fields ? KS_OK : ksi_fail(KS_ERROR_ARGUMENT, "its fields are all padding");
}

static ks_status read_expressions(const ksi_custom_family *custom, const json_t *json,
                                  ksi_custom_argument *argument)
{
    bool *reads_index = argument->kind == KS_ARGUMENT_SCALAR ? NULL : &argument->value_reads_index;
    KSI_TRY(ksi_custom_compile(custom, ksi_json_string_at(json, "count"), NULL, &argument->count));
    KSI_TRY(ksi_custom_compile_element(custom, ksi_json_string_at(json, "value"), reads_index,
                                       &argument->value));
    return ksi_custom_compile_element(custom, ksi_json_string_at(json, "expected_value"),
                                      &(bool){false}, &argument->expected_value);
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
    KSI_TRY(read_expressions(custom, json, argument));
    char *fields;
    KSI_TRY(ksi_copy_string(ksi_json_string_at(json, "fields"), &fields));
    ks_status status = fields ? read_fields(fields, argument) : KS_OK;
    free(fields);
    KSI_TRY(status);

    if (argument->kind == KS_ARGUMENT_OUTPUT && (argument->data || argument->value))
        argument->kind = KS_ARGUMENT_INOUT; /* so that it starts from those */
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
    return KS_OK;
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
        .evaluates_data = argument->value_reads_index,
        .evaluates_expected = argument->expected_value != NULL,
        .fields = argument->fields,
        .field_count = argument->field_count,
        .struct_bytes = argument->struct_bytes,
    };
    if (argument->kind == KS_ARGUMENT_CONSTANT)
        return KS_OK;
    if (argument->kind == KS_ARGUMENT_SCALAR) {
        buffer->count = argument->data ? argument->data_count : 1;
        return find_scalar(argument, variables, scalar, &buffer->data);
    }
    if (argument->value && !argument->value_reads_index) {
        ks_value value;
        KSI_TRY(evaluate_element(argument->value, variables, argument->dtype, &value, scalar));
        buffer->mean = ksi_value_number(&value);
        buffer->deviation = 0;
    }
    return evaluate_count(argument, variables, &buffer->count);
}

static ks_status evaluate_buffer(const ks_problem *problem, size_t buffer, bool expected,
                                 void *elements)
{
    const ksi_custom_argument *argument = &ksi_custom(problem->family)->arguments[buffer];
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, NULL, variables);
    int64_t count;
    KSI_TRY(evaluate_count(argument, variables, &count));
    ks_status status = evaluate_elements(expected ? argument->expected_value : argument->value,
                                         variables, argument->dtype, count, elements);
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "the argument %s", argument->name);
}

ks_status ksi_custom_describe_buffers(const ks_problem *problem, ksi_test *test)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, NULL, variables);
    test->evaluate = evaluate_buffer;
    for (size_t i = 0; i < custom->described_argument_count; i++) {
        ksi_buffer *buffer = &test->buffers[test->buffer_count++];
        ks_status status =
            describe_buffer(&custom->arguments[i], variables, buffer, &test->scalars[i]);
        if (status != KS_OK)
            return ksi_fail_in(status, "the argument %s", buffer->name);
    }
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
            status = find_scalar(argument, variables, *next, (const void **)next);
        else if (argument->kind != KS_ARGUMENT_CONSTANT)
            memcpy(*next, &address, sizeof address);
        next += argument->kind != KS_ARGUMENT_CONSTANT;
        if (status != KS_OK)
            return ksi_fail_in(status, "the argument %s", argument->name);
    }
    return ksi_custom_launch(device, problem, config, launch->argument_storage, launch);
}
