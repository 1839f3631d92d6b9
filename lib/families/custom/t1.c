/* Reads a T1 problem description. Its space must be sound, but its kernel need not be: many files
 * are for OpenCL, or travel without their source, and are still good for counting and replaying. */
#include "families/custom/t1.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "expression/expression.h"
#include "model/recorded_family.h"

static const char *const axis_names[3] = {"X", "Y", "Z"};

static bool says(const json_t *object, const char *key, const char *word)
{
    const char *found = ksi_json_string_at(object, key);
    return found && ksi_same_word(found, word);
}

/* Puts `value` there, unless it is absent or null. */
static void carry_over(json_t **object, const char *key, json_t *value)
{
    if (value && !json_is_null(value))
        ksi_json_put(object, key, json_incref(value));
}

/* Values are often written as text, and so is the Default: "16" for 16, "True" for true. */
static ks_status add_with_default_as_text(ks_description *description, const char *name,
                                          const json_t *values, const char *text)
{
    json_t *list_text = json_sprintf("[%s]", text), *list = NULL;
    ks_status status =
        list_text ? ksi_expression_list(json_string_value(list_text), &list) : ksi_out_of_memory();
    if (status == KS_OK)
        status = ksi_description_add_parameter(description, name, values, json_array_get(list, 0));
    json_decref(list_text);
    json_decref(list);
    return status;
}

static ks_status read_parameter(ks_description *description, const json_t *json)
{
    const char *name = ksi_json_string_at(json, "Name");
    json_t *values = json_object_get(json, "Values");
    const json_t *default_value = json_object_get(json, "Default");
    if (!name || !values)
        return ksi_fail(KS_ERROR_FORMAT, "a parameter needs a Name and Values");
    if (json_is_array(default_value))
        default_value = json_array_get(default_value, 0);
    if (says(json, "Type", "int") || says(json, "Type", "uint"))
        KSI_TRY(ksi_settle_numbers(values));

    ks_status status = ksi_description_add_parameter(description, name, values, default_value);
    if (status == KS_ERROR_ARGUMENT && json_is_string(default_value))
        status =
            add_with_default_as_text(description, name, values, json_string_value(default_value));
    if (status == KS_OK || status == KS_ERROR_MEMORY || !default_value)
        return status;

    KSI_TRY(ksi_description_add_parameter(description, name, values, NULL));
    if (!json_is_null(default_value))
        ksi_log(KS_LOG_WARNING, "the Default of %s is not among its Values, so the first is used",
                name);
    return KS_OK;
}

static ks_status read_space(ks_description *description, const json_t *space)
{
    const json_t *parameters = json_object_get(space, "TuningParameters");
    const json_t *conditions = json_object_get(space, "Conditions");
    if (!json_is_array(parameters))
        return ksi_fail(KS_ERROR_FORMAT, "ConfigurationSpace needs a list of TuningParameters");
    if (conditions && !json_is_array(conditions) && !json_is_null(conditions))
        return ksi_fail(KS_ERROR_FORMAT, "Conditions must be a list");

    for (size_t i = 0; i < json_array_size(parameters); i++) {
        ks_status status = read_parameter(description, json_array_get(parameters, i));
        if (status != KS_OK)
            return ksi_fail_in(status, "TuningParameters[%zu]", i);
    }
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const char *expression = ksi_json_string_at(json_array_get(conditions, i), "Expression");
        ks_status status = expression ? ks_description_add_restriction(description, expression)
                                      : ksi_fail(KS_ERROR_FORMAT, "it needs an Expression");
        if (status != KS_OK)
            return ksi_fail_in(status, "Conditions[%zu]", i);
    }
    return KS_OK;
}

static ks_status read_sizes(ks_description *description, const json_t *sizes)
{
    size_t count = json_is_array(sizes) ? json_array_size(sizes) : sizes && !json_is_null(sizes);
    for (size_t i = 0; i < count; i++) {
        const json_t *size = json_is_array(sizes) ? json_array_get(sizes, i) : sizes;
        int64_t value;
        bool whole = json_is_string(size) ? ksi_parse_integer(json_string_value(size), &value)
                                          : ksi_json_integer(size, &value);
        if (!whole || value < 1 || i == KSI_MAX_SIZES)
            return ksi_fail(KS_ERROR_FORMAT, "ProblemSize must be up to %d positive whole numbers",
                            KSI_MAX_SIZES);
        KSI_TRY(ks_description_add_size(description, ksi_bare_size_names[i], value));
    }
    return KS_OK;
}

static void print_term(ksi_text *text, const json_t *term)
{
    ks_value value = KSI_INTEGER(1);
    ksi_value_from_json(term, &value);
    ksi_text_printf(text, "(");
    ksi_value_print(text, &value);
    ksi_text_printf(text, ")");
}

/* With a ProblemSize, the grid follows from it as in Kernel Tuner. Without, GlobalSize counts
 * blocks for CUDA, and threads for OpenCL. */
static json_t *grid_axis(const json_t *specification, size_t axis, size_t size_count)
{
    static const char *const divisor_keys[3] = {"GridDivX", "GridDivY", "GridDivZ"};
    const json_t *divisors = json_object_get(specification, divisor_keys[axis]);
    ksi_text text = {0};
    if (size_count == 0) {
        ksi_text_printf(&text, "ceil(");
        print_term(&text,
                   json_object_get(json_object_get(specification, "GlobalSize"), axis_names[axis]));
        if (!says(specification, "GlobalSizeType", "CUDA")) {
            ksi_text_printf(&text, " / ");
            print_term(&text, json_object_get(json_object_get(specification, "LocalSize"),
                                              axis_names[axis]));
        }
        ksi_text_printf(&text, ")");
    }
    for (size_t i = 0; axis < size_count && i < json_array_size(divisors); i++) {
        ksi_text_printf(&text, "%s", i ? " * " : "");
        print_term(&text, json_array_get(divisors, i));
    }
    json_t *json = text.failed ? NULL : text.data ? json_string(text.data) : json_null();
    free(text.data);
    return json;
}

/* Kernel Tuner also looks a folder up. */
static json_t *kernel_path(const ksi_description_file *file, const char *name)
{
    char *beside = NULL, *above = NULL;
    json_t *up = json_sprintf("../%s", name), *path = NULL;
    if (up && ksi_path_beside(file, name, &beside) == KS_OK &&
        ksi_path_beside(file, json_string_value(up), &above) == KS_OK)
        path = access(beside, F_OK) != 0 && access(above, F_OK) == 0 ? json_incref(up)
                                                                     : json_string(name);
    free(beside);
    free(above);
    json_decref(up);
    return path;
}

static ks_status read_kernel(const ksi_description_file *file, const json_t *specification)
{
    const char *name = ksi_json_string_at(specification, "KernelFile");
    if (!says(specification, "Language", "CUDA") || !name)
        return ksi_fail(KS_ERROR_UNSUPPORTED, "it needs a KernelFile, and CUDA as its Language");

    json_t *options = json_array(), *block = json_array(), *grid = json_array();
    json_t *given = json_object_get(specification, "CompilerOptions");
    size_t size_count = json_object_size(json_object_get(file->description->json, "sizes"));
    bool made = !json_is_array(given) || json_array_extend(options, given) == 0;
    for (size_t axis = 0; axis < 3; axis++) {
        json_t *side =
            json_object_get(json_object_get(specification, "LocalSize"), axis_names[axis]);
        made &= json_array_append(block, side ? side : json_null()) == 0 &&
                json_array_append_new(grid, grid_axis(specification, axis, size_count)) == 0;
    }
    json_t *kernel = json_object();
    ksi_json_put(&kernel, "source_path", kernel_path(file, name));
    ksi_json_put(&kernel, "compiler_options", options);
    ksi_json_put(&kernel, "block", block);
    ksi_json_put(&kernel, size_count ? "grid_divisor" : "grid", grid);
    carry_over(&kernel, "shared_bytes", json_object_get(specification, "SharedMemory"));
    ks_status status = made && kernel ? ksi_read_kernel(file, kernel) : ksi_out_of_memory();
    json_decref(kernel);
    return status;
}

/* "float4" is four elements of f32. */
static ks_status read_type(const json_t *json, ks_dtype *dtype, int *lanes)
{
    static const char *const vectors[] = {"half", "float", "double"};
    const char *type = ksi_json_string_at(json, "Type");
    type = type ? type : "";
    *dtype = strcmp(type, "bool") == 0 ? KS_U8 : ksi_dtype_parse(type);
    *lanes = 1;
    for (size_t i = 0; i < KSI_COUNT(vectors); i++) {
        for (int count = 2; count <= 16; count *= 2) {
            char name[16];
            snprintf(name, sizeof name, "%s%d", vectors[i], count);
            if (strcmp(type, name) == 0 && !says(json, "MemoryType", "Scalar")) {
                *dtype = ksi_dtype_parse(vectors[i]);
                *lanes = count;
            }
        }
    }
    return *dtype ? KS_OK
                  : ksi_fail(KS_ERROR_UNSUPPORTED, "the Type \"%s\" is not supported", type);
}

static json_t *count_to_json(const json_t *size, int lanes)
{
    ksi_text text = {0};
    print_term(&text, size);
    json_t *json = text.failed ? NULL : json_sprintf("%s * %d", text.data, lanes);
    free(text.data);
    return json;
}

static ks_status fail_fill_type(const json_t *json)
{
    const char *fill = ksi_json_string_at(json, "FillType");
    return ksi_fail(KS_ERROR_UNSUPPORTED,
                    "the FillType \"%s\" is not supported, or lacks its FillValue or DataSource",
                    fill ? fill : "");
}

static ks_status add_reference(const ksi_description_file *file, const json_t *reference,
                               json_t **argument)
{
    json_t *source = json_object_get(reference, "DataSource");
    json_t *value = json_object_get(reference, "FillValue");
    if (says(reference, "FillType", "BinaryRaw") && source)
        carry_over(argument, "expected", source);
    else if (says(reference, "FillType", "Generator") && source)
        carry_over(argument, "expected_value", source);
    else if (says(reference, "FillType", "Constant") && value)
        carry_over(argument, "expected_value", value);
    else
        return fail_fill_type(reference);
    double threshold = json_number_value(json_object_get(reference, "ValidationThreshold"));
    bool relative = says(reference, "ValidationMethod", "SideBySideRelativeComparison");
    return ks_description_set_check(file->description,
                                    &(ks_check_options){KS_CHECK_OPTIONS_INIT,
                                                        .absolute = relative ? 0 : threshold,
                                                        .relative = relative ? threshold : 0});
}

/* An array whose access is not stated may be read and written. One with a stated fill starts from
 * that fill, since kernels add to arrays that their files call WriteOnly. */
static const char *argument_kind(const json_t *json)
{
    if (says(json, "MemoryType", "Scalar"))
        return "scalar";
    if (says(json, "MemoryType", "Symbol"))
        return "constant";
    if (says(json, "AccessType", "ReadOnly"))
        return "input";
    bool has_fill = json_object_get(json, "FillType") != NULL;
    return says(json, "AccessType", "WriteOnly") && !has_fill ? "output" : "inout";
}

static ks_status translate_argument(const json_t *json, size_t index, json_t **argument)
{
    ks_dtype dtype;
    int lanes;
    KSI_TRY(read_type(json, &dtype, &lanes));
    if (says(json, "MemoryType", "Local"))
        return ksi_fail(KS_ERROR_UNSUPPORTED, "Local arguments are OpenCL's; use SharedMemory");
    *argument = json_pack("{ss ss}", "kind", argument_kind(json), "dtype", ks_dtype_name(dtype));
    ksi_json_put(argument, "name", json_sprintf("argument%zu", index));
    carry_over(argument, "name", json_object_get(json, "Name"));

    bool is_scalar = says(json, "MemoryType", "Scalar");
    if (!is_scalar && json_object_get(json, "Size"))
        ksi_json_put(argument, "count", count_to_json(json_object_get(json, "Size"), lanes));
    if (says(json, "FillType", "BinaryRaw") && json_object_get(json, "DataSource"))
        carry_over(argument, "data", json_object_get(json, "DataSource"));
    else if (says(json, "FillType", "Generator") && json_object_get(json, "DataSource"))
        carry_over(argument, "value", json_object_get(json, "DataSource"));
    else if (is_scalar || says(json, "FillType", "Constant"))
        carry_over(argument, "value", json_object_get(json, "FillValue"));
    else if (json_object_get(json, "FillType") && !says(json, "FillType", "Random"))
        return fail_fill_type(json);
    return *argument ? KS_OK : ksi_out_of_memory();
}

static ks_status add_argument(const ksi_description_file *file, const json_t *specification,
                              size_t index, json_t **argument, size_t *references_used)
{
    const json_t *json = json_array_get(json_object_get(specification, "Arguments"), index);
    KSI_TRY(translate_argument(json, index, argument));
    size_t i;
    json_t *reference;
    json_array_foreach (json_object_get(specification, "ReferenceArguments"), i, reference) {
        if (json_equal(json_object_get(reference, "TargetName"), json_object_get(json, "Name"))) {
            KSI_TRY(add_reference(file, reference, argument));
            ++*references_used;
        }
    }
    KSI_TRY(*argument ? ksi_read_argument(file, *argument) : ksi_out_of_memory());
    if (!says(json, "MemType", "Constant"))
        return KS_OK;

    /* Kernel Tuner passes such an array, and fills the __constant__ of its name too. */
    ksi_json_put(argument, "kind", json_string("constant"));
    return *argument ? ksi_read_argument(file, *argument) : ksi_out_of_memory();
}

static ks_status read_specification(const ksi_description_file *file, const json_t *specification)
{
    KSI_TRY(read_sizes(file->description, json_object_get(specification, "ProblemSize")));
    size_t references_used = 0;
    for (size_t i = 0; i < json_array_size(json_object_get(specification, "Arguments")); i++) {
        json_t *argument = NULL;
        ks_status status = add_argument(file, specification, i, &argument, &references_used);
        json_decref(argument);
        if (status != KS_OK)
            return ksi_fail_in(status, "Arguments[%zu]", i);
    }
    if (references_used < json_array_size(json_object_get(specification, "ReferenceArguments")))
        return ksi_fail(KS_ERROR_FORMAT, "a TargetName in ReferenceArguments names no argument");
    KSI_TRY(read_kernel(file, specification));

    ks_family *family;
    KSI_TRY(ks_family_create(file->description, &family));
    ks_family_release(family);
    return KS_OK;
}

ks_status ksi_read_t1(ksi_description_file *file, json_t *json)
{
    const json_t *specification = json_object_get(json, "KernelSpecification");
    const char *name = ksi_json_string_at(specification, "KernelName");
    if (!name || *name == '\0')
        name = ksi_json_string_at(json_object_get(json, "General"), "BenchmarkName");
    KSI_TRY(ks_description_create(name && *name ? name : "kernel", &file->description));
    KSI_TRY(read_space(file->description, json_object_get(json, "ConfigurationSpace")));
    if (!specification)
        return KS_OK;

    ks_status status = read_specification(file, specification);
    if (status == KS_OK || status == KS_ERROR_MEMORY)
        return status;
    ksi_prefix_message("%s: KernelSpecification", file->path);
    return ksi_description_drop_kernel(file->description, ks_last_error());
}
