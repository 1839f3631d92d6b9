/* Reads our JSON description into calls of the public API. */
#include "families/custom/description_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/members.h"
#include "model/trial.h"

enum { FORMAT_VERSION = 1, EXPRESSION = KSI_TEXT | KSI_NUMBER | KSI_FLAG };

/* The elements of an argument. */
typedef struct elements {
    void *bytes;
    size_t size;
    bool mapped;
} elements;

static const char *const kind_names[] = {
    [KS_ARGUMENT_INPUT] = "input",       [KS_ARGUMENT_OUTPUT] = "output",
    [KS_ARGUMENT_INOUT] = "inout",       [KS_ARGUMENT_SCALAR] = "scalar",
    [KS_ARGUMENT_CONSTANT] = "constant",
};

/* A new reference to the expression's text, or NULL if out of memory. */
static json_t *expression_text(json_t *json)
{
    ks_value value;
    int64_t integer;
    if (json_is_string(json) || !ksi_value_from_json(json, &value))
        return json_incref(json);
    if (ksi_json_integer(json, &integer))
        value = (ks_value)KSI_INTEGER(integer);
    ksi_text text = {0};
    ksi_value_print(&text, &value);
    json_t *string = text.failed ? NULL : json_string(text.data);
    free(text.data);
    return string;
}

/* Turns a constant under `key` into text. */
static ks_status read_expression(json_t *object, const char *key, const char **text)
{
    json_t *given = json_object_get(object, key);
    if (given && json_object_set_new(object, key, expression_text(given)) != 0)
        return ksi_out_of_memory();
    *text = ksi_json_string_at(object, key);
    return KS_OK;
}

ks_status ksi_path_beside(const ksi_description_file *file, const char *name, char **path)
{
    const char *slash = strrchr(file->path, '/');
    ksi_text text = {0};
    ksi_text_printf(&text, "%.*s%s", slash && *name != '/' ? (int)(slash + 1 - file->path) : 0,
                    file->path, name);
    return ksi_text_finish(&text, path);
}

static ks_status read_size(const ksi_description_file *file, json_t *json)
{
    static const ksi_member members[] = {{"name", KSI_TEXT, true}, {"default", KSI_WHOLE, false}};
    if (json_is_string(json))
        return ks_description_add_size(file->description, json_string_value(json), 0);
    KSI_CHECK_MEMBERS(json, members);
    return ks_description_add_size(file->description, ksi_json_string_at(json, "name"),
                                   ksi_json_integer_at(json, "default"));
}

ks_status ksi_settle_numbers(json_t *values)
{
    size_t index;
    json_t *value;
    int64_t integer;
    bool all_whole = true;
    json_array_foreach (values, index, value) {
        all_whole &= !json_is_number(value) || ksi_json_integer(value, &integer);
    }
    json_array_foreach (values, index, value) {
        if (ksi_json_integer(value, &integer) &&
            json_array_set_new(values, index,
                               all_whole ? json_integer(integer) : json_real((double)integer)) != 0)
            return ksi_out_of_memory();
    }
    return KS_OK;
}

static ks_status read_parameter(const ksi_description_file *file, const char *name, json_t *json)
{
    static const ksi_member members[] = {{"values", KSI_ANYTHING, true},
                                         {"default", KSI_ANYTHING, false}};
    if (json_is_object(json) && ksi_check_members(json, members, KSI_COUNT(members)) != KS_OK)
        return ksi_fail_in(KS_ERROR_FORMAT, "the parameter %s", name);
    json_t *values = json_is_object(json) ? json_object_get(json, "values") : json;
    KSI_TRY(ksi_settle_numbers(values));
    return ksi_description_add_parameter(file->description, name, values,
                                         json_object_get(json, "default"));
}

static ks_status read_restriction(const ksi_description_file *file, json_t *json)
{
    KSI_TRY(ksi_check_shape(json, KSI_TEXT));
    return ks_description_add_restriction(file->description, json_string_value(json));
}

static ks_status read_metric(const ksi_description_file *file, const char *name, json_t *json)
{
    ks_status status = ksi_check_shape(json, KSI_TEXT);
    if (status == KS_OK)
        status = ks_description_add_metric(file->description, name, json_string_value(json));
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "the metric %s", name);
}

static ks_status read_objective(const ksi_description_file *file, json_t *json)
{
    static const ksi_member members[] = {{"signal", KSI_TEXT, true}, {"maximize", KSI_FLAG, false}};
    KSI_CHECK_MEMBERS(json, members);
    return ks_description_set_objective(file->description, ksi_json_string_at(json, "signal"),
                                        json_is_true(json_object_get(json, "maximize")));
}

static ks_status read_hint(const ksi_description_file *file, json_t *json)
{
    static const ksi_member members[] = {{"bottleneck", KSI_TEXT, true},
                                         {"parameter", KSI_TEXT, true},
                                         {"direction", KSI_WHOLE, false}};
    KSI_CHECK_MEMBERS(json, members);
    int64_t direction = ksi_json_integer_at(json, "direction");
    return ks_description_add_hint(file->description,
                                   ksi_bottleneck_parse(ksi_json_string_at(json, "bottleneck")),
                                   ksi_json_string_at(json, "parameter"),
                                   (int32_t)direction == direction ? (int32_t)direction : 2);
}

static ks_status read_axes(json_t *kernel, const char *key, const char *axes[3])
{
    json_t *list = json_object_get(kernel, key);
    if (json_array_size(list) > 3)
        return ksi_fail(KS_ERROR_FORMAT, "%s has at most three axes", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *axis = json_array_get(list, i);
        if (!json_is_null(axis) && ksi_check_shape(axis, EXPRESSION) != KS_OK)
            return ksi_fail_in(KS_ERROR_FORMAT, "%s[%zu]", key, i);
        if (json_array_set_new(list, i, expression_text(axis)) != 0)
            return ksi_out_of_memory();
        axes[i] = json_string_value(json_array_get(list, i));
    }
    return KS_OK;
}

/* Copies a list's strings to `strings`. With a file, they are paths relative to it. */
static ks_status read_strings(const ksi_description_file *file, const json_t *kernel,
                              const char *key, char **strings)
{
    const json_t *list = json_object_get(kernel, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *string = json_string_value(json_array_get(list, i));
        if (!string)
            return ksi_fail(KS_ERROR_FORMAT, "%s[%zu]: expected a string", key, i);
        KSI_TRY(file ? ksi_path_beside(file, string, &strings[i])
                     : ksi_copy_string(string, &strings[i]));
    }
    return KS_OK;
}

/* A kernel's options, and the strings that they point to. Starts as {0}. */
typedef struct kernel_reading {
    ks_kernel_options options;
    char **strings; /* the compiler's options, the directories and the source's path */
    size_t string_count;
} kernel_reading;

static ks_status fill_options(const ksi_description_file *file, json_t *json,
                              ks_kernel_options *options, char **strings)
{
    char **directories = strings + options->compiler_option_count;
    char **source_path = directories + options->include_dir_count;
    KSI_TRY(read_strings(NULL, json, "compiler_options", strings));
    KSI_TRY(read_strings(file, json, "include_dirs", directories));
    if (json_object_get(json, "source_path"))
        KSI_TRY(ksi_path_beside(file, ksi_json_string_at(json, "source_path"), source_path));
    options->compiler_options = (const char *const *)strings;
    options->include_dirs = (const char *const *)directories;
    options->source_path = *source_path;
    KSI_TRY(read_expression(json, "shared_bytes", &options->shared_bytes));
    KSI_TRY(read_axes(json, "block", options->block));
    KSI_TRY(read_axes(json, "grid", options->grid));
    return read_axes(json, "grid_divisor", options->grid_divisor);
}

static ks_status read_options(const ksi_description_file *file, json_t *json,
                              kernel_reading *kernel)
{
    static const ksi_member members[] = {
        {"source", KSI_TEXT, false},         {"source_path", KSI_TEXT, false},
        {"entry", KSI_TEXT, false},          {"compiler_options", KSI_LIST, false},
        {"include_dirs", KSI_LIST, false},   {"block", KSI_LIST, false},
        {"grid", KSI_LIST, false},           {"grid_divisor", KSI_LIST, false},
        {"shared_bytes", EXPRESSION, false},
    };
    KSI_CHECK_MEMBERS(json, members);
    kernel->options = (ks_kernel_options){
        KS_KERNEL_OPTIONS_INIT,
        .source = ksi_json_string_at(json, "source"),
        .entry = ksi_json_string_at(json, "entry"),
        .compiler_option_count = json_array_size(json_object_get(json, "compiler_options")),
        .include_dir_count = json_array_size(json_object_get(json, "include_dirs")),
    };
    size_t count = kernel->options.compiler_option_count + kernel->options.include_dir_count + 1;
    kernel->strings = calloc(count, sizeof *kernel->strings);
    if (!kernel->strings)
        return ksi_out_of_memory();
    kernel->string_count = count;
    return fill_options(file, json, &kernel->options, kernel->strings);
}

static void release_options(kernel_reading *kernel)
{
    for (size_t i = 0; i < kernel->string_count; i++)
        free(kernel->strings[i]);
    free(kernel->strings);
}

ks_status ksi_read_kernel(const ksi_description_file *file, json_t *json)
{
    kernel_reading kernel = {0};
    ks_status status = read_options(file, json, &kernel);
    if (status == KS_OK)
        status = ks_description_set_kernel(file->description, &kernel.options);
    release_options(&kernel);
    return status;
}

/* Not through ksi_read_file(): raw data may happen to start as a gzip file does. */
static ks_status map_elements(const char *path, ks_dtype dtype, elements *mapped)
{
    struct stat info;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ks_status status = KS_OK;
    if (descriptor < 0 || fstat(descriptor, &info) != 0) {
        status = ksi_fail_errno("open", path);
    } else if (info.st_size == 0 || (size_t)info.st_size % ksi_dtype_size(dtype) != 0) {
        status = ksi_fail(KS_ERROR_FORMAT, "%s has %lld bytes, which is no array of %s", path,
                          (long long)info.st_size, ks_dtype_name(dtype));
    } else {
        void *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (bytes == MAP_FAILED)
            status = ksi_fail_errno("read", path);
        else
            *mapped = (elements){bytes, (size_t)info.st_size, true};
    }
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

/* From a list of numbers, or from the raw file that a string names. */
static ks_status read_elements(const ksi_description_file *file, const json_t *json, ks_dtype dtype,
                               elements *found)
{
    if (!json)
        return KS_OK;
    if (json_is_string(json)) {
        char *path;
        KSI_TRY(ksi_path_beside(file, json_string_value(json), &path));
        ks_status status = map_elements(path, dtype, found);
        free(path);
        return status;
    }
    size_t count = json_array_size(json), size = ksi_dtype_size(dtype);
    if (count == 0)
        return ksi_fail(KS_ERROR_FORMAT, "data must be a list of numbers, or the path of a file");
    *found = (elements){calloc(count, size), count * size, false};
    if (!found->bytes)
        return ksi_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        ks_value value = KSI_STRING("");
        ksi_value_from_json(json_array_get(json, i), &value);
        if (ksi_value_store(&value, dtype, (char *)found->bytes + i * size) != KS_OK)
            return ksi_fail_in(KS_ERROR_FORMAT, "element %zu", i);
    }
    return KS_OK;
}

static void release_elements(elements *held)
{
    if (held->mapped)
        munmap(held->bytes, held->size);
    else
        free(held->bytes);
}

ks_status ksi_read_argument(const ksi_description_file *file, json_t *json)
{
    static const ksi_member members[] = {
        {"name", KSI_TEXT, true},          {"kind", KSI_TEXT, true},
        {"dtype", KSI_TEXT, true},         {"count", EXPRESSION, false},
        {"value", EXPRESSION, false},      {"data", KSI_ANYTHING, false},
        {"expected", KSI_ANYTHING, false}, {"expected_value", EXPRESSION, false},
        {"fields", KSI_TEXT, false},
    };
    KSI_CHECK_MEMBERS(json, members);
    ks_argument argument = {KS_ARGUMENT_INIT, .name = ksi_json_string_at(json, "name"),
                            .dtype = ksi_dtype_parse(ksi_json_string_at(json, "dtype")),
                            .fields = ksi_json_string_at(json, "fields")};
    KSI_TRY(read_expression(json, "count", &argument.count));
    KSI_TRY(read_expression(json, "value", &argument.value));
    KSI_TRY(read_expression(json, "expected_value", &argument.expected_value));
    while (!ksi_same_word(kind_names[argument.kind], ksi_json_string_at(json, "kind")))
        if (++argument.kind == KSI_COUNT(kind_names))
            return ksi_fail(KS_ERROR_FORMAT,
                            "kind must be input, output, inout, scalar or constant");
    if (argument.dtype == KS_DTYPE_NONE)
        return ksi_fail(KS_ERROR_FORMAT, "\"%s\" is no dtype, as f32 or i32 is",
                        ksi_json_string_at(json, "dtype"));

    elements data = {0}, expected = {0};
    ks_status status = read_elements(file, json_object_get(json, "data"), argument.dtype, &data);
    if (status == KS_OK)
        status = read_elements(file, json_object_get(json, "expected"), argument.dtype, &expected);
    argument.data = data.bytes;
    argument.data_count = data.size / ksi_dtype_size(argument.dtype);
    argument.expected = expected.bytes;
    argument.expected_count = expected.size / ksi_dtype_size(argument.dtype);
    if (status == KS_OK)
        status = ks_description_add_argument(file->description, &argument);
    release_elements(&data);
    release_elements(&expected);
    return status;
}

/* A list of names becomes one text, with commas between them. */
static ks_status join_names(const json_t *names, char **joined)
{
    ksi_text text = {0};
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name) {
            free(text.data);
            return ksi_fail(KS_ERROR_FORMAT, "depends_on[%zu]: expected a string", i);
        }
        ksi_text_printf(&text, "%s%s", i ? "," : "", name);
    }
    return names ? ksi_text_finish(&text, joined) : KS_OK;
}

static ks_status read_check(const ksi_description_file *file, json_t *json)
{
    static const ksi_member members[] = {
        {"absolute", KSI_NUMBER, false}, {"relative", KSI_NUMBER, false},
        {"reference", KSI_TEXT, false},  {"kernel", KSI_OBJECT, false},
        {"depends_on", KSI_LIST, false}, {"waived", KSI_FLAG, false},
    };
    KSI_CHECK_MEMBERS(json, members);
    char *depends_on = NULL;
    KSI_TRY(join_names(json_object_get(json, "depends_on"), &depends_on));
    json_t *kernel_json = json_object_get(json, "kernel");
    kernel_reading kernel = {0};
    const ks_check_options options = {
        KS_CHECK_OPTIONS_INIT,
        .absolute = json_number_value(json_object_get(json, "absolute")),
        .relative = json_number_value(json_object_get(json, "relative")),
        .reference = ksi_json_string_at(json, "reference"),
        .kernel = kernel_json ? &kernel.options : NULL,
        .depends_on = depends_on,
        .waived = json_is_true(json_object_get(json, "waived")),
    };
    ks_status status = kernel_json ? read_options(file, kernel_json, &kernel) : KS_OK;
    status = status == KS_OK ? ks_description_set_check(file->description, &options)
                             : ksi_fail_in(status, "kernel");
    release_options(&kernel);
    free(depends_on);
    return status;
}

/* Reads the object under `key`, or each item of the list there. */
static ks_status read_section(const ksi_description_file *file, json_t *json, const char *key,
                              ks_status (*read_item)(const ksi_description_file *, json_t *))
{
    json_t *section = json_object_get(json, key);
    ks_status status;
    if (json_is_object(section) && (status = read_item(file, section)) != KS_OK)
        return ksi_fail_in(status, "%s", key);
    for (size_t i = 0; i < json_array_size(section); i++)
        if ((status = read_item(file, json_array_get(section, i))) != KS_OK)
            return ksi_fail_in(status, "%s[%zu]", key, i);
    return KS_OK;
}

ks_status ksi_read_description(ksi_description_file *file, json_t *json)
{
    static const ksi_member members[] = {
        {"$schema", KSI_TEXT, false},     {"version", KSI_WHOLE, false},
        {"name", KSI_TEXT, true},         {"sizes", KSI_LIST, false},
        {"parameters", KSI_OBJECT, true}, {"restrictions", KSI_LIST, false},
        {"kernel", KSI_OBJECT, false},    {"arguments", KSI_LIST, false},
        {"check", KSI_OBJECT, false},     {"metrics", KSI_OBJECT, false},
        {"objective", KSI_OBJECT, false}, {"hints", KSI_LIST, false},
    };
    if (ksi_json_integer_at(json, "version") > FORMAT_VERSION)
        return ksi_fail(KS_ERROR_FORMAT, "it has version %lld, and this library reads version %d",
                        (long long)ksi_json_integer_at(json, "version"), FORMAT_VERSION);
    KSI_CHECK_MEMBERS(json, members);
    KSI_TRY(ks_description_create(ksi_json_string_at(json, "name"), &file->description));

    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(json, "parameters"), name, value) {
        KSI_TRY(read_parameter(file, name, value));
    }
    json_object_foreach (json_object_get(json, "metrics"), name, value) {
        KSI_TRY(read_metric(file, name, value));
    }
    KSI_TRY(read_section(file, json, "sizes", read_size));
    KSI_TRY(read_section(file, json, "restrictions", read_restriction));
    KSI_TRY(read_section(file, json, "kernel", ksi_read_kernel));
    KSI_TRY(read_section(file, json, "arguments", ksi_read_argument));
    KSI_TRY(read_section(file, json, "check", read_check));
    KSI_TRY(read_section(file, json, "objective", read_objective));
    return read_section(file, json, "hints", read_hint);
}
