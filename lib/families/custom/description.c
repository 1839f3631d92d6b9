/* Filling a description. Names are bound only when a family is made, so any order will do. */
#include "families/custom/description.h"

#include <ctype.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/members.h"
#include "base/sized.h"
#include "expression/expression.h"
#include "model/family.h"

enum { MAX_RESTRICTIONS = 1000, MAX_NAME_BYTES = 255 };

static json_t *section(const ks_description *description, const char *name)
{
    return json_object_get(description->json, name);
}

/* Each of these two takes over `value`, which is NULL if it could not be made. */
static ks_status set(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new(object, key, value) == 0 ? KS_OK : ksi_out_of_memory();
}

static ks_status append(json_t *array, json_t *value)
{
    return json_array_append_new(array, value) == 0 ? KS_OK : ksi_out_of_memory();
}

/* The compiler's options are kept a line each, so no text may start another. */
static ks_status check_text(const char *what, const char *text, bool one_line)
{
    if (!text)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s is NULL", what);
    if (one_line && strpbrk(text, "\r\n"))
        return ksi_fail(KS_ERROR_ARGUMENT, "%s holds a line break", what);
    return ksi_check_utf8(text, what);
}

static ks_status check_name(const char *name)
{
    if (!name || *name == '\0' || strlen(name) > MAX_NAME_BYTES)
        return ksi_fail(KS_ERROR_ARGUMENT, "a name must have 1 to %d bytes", MAX_NAME_BYTES);
    return check_text("a name", name, true);
}

static ks_status check_identifier(const char *name)
{
    KSI_TRY(check_name(name));
    for (const char *letter = name; *letter; letter++)
        if (!isascii(*letter) || !(isalnum(*letter) || *letter == '_') || isdigit(*name))
            return ksi_fail(KS_ERROR_ARGUMENT, "\"%s\" is not an identifier, as in C", name);
    return KS_OK;
}

static ks_status check_room(const json_t *members, const char *name, const char *what, size_t most)
{
    if (name && json_object_get(members, name))
        return ksi_fail(KS_ERROR_ARGUMENT, "there are two %s named %s", what, name);
    if (json_object_size(members) + json_array_size(members) >= most)
        return ksi_fail(KS_ERROR_LIMIT, "a family has at most %zu %s", most, what);
    return KS_OK;
}

static int know_any_name(void *user, const char *name)
{
    (void)user, (void)name;
    return 0;
}

/* NULL passes. */
static ks_status check_syntax(const char *text)
{
    if (!text)
        return KS_OK;
    ksi_expression *expression;
    KSI_TRY(ksi_expression_compile(text, know_any_name, NULL, &expression));
    ksi_expression_destroy(expression);
    return check_text("an expression", text, false);
}

ks_status ks_description_create(const char *name, ks_description **description)
{
    KSI_REQUIRE_OUT(description);
    KSI_TRY(check_name(name));
    json_t *json =
        json_pack("{ss s{} s{} s[] s{} s[] s[] s[]}", "name", name, "sizes", "parameters",
                  "restrictions", "metrics", "hints", "arguments", "blobs");
    *description = json ? calloc(1, sizeof **description) : NULL;
    if (!*description) {
        json_decref(json);
        return ksi_out_of_memory();
    }
    (*description)->json = json;
    return KS_OK;
}

const char *ksi_description_origin(const json_t *json)
{
    const char *path = ksi_json_string_at(json, "path");
    return path ? path : ksi_json_string_at(json, "name");
}

void ks_description_release(ks_description *description)
{
    if (description)
        json_decref(description->json);
    free(description);
}

ks_status ks_description_add_size(ks_description *description, const char *name,
                                  int64_t default_value)
{
    KSI_REQUIRE(description);
    KSI_TRY(check_identifier(name));
    KSI_TRY(check_room(section(description, "sizes"), name, "sizes", KSI_MAX_SIZES));
    if (ksi_same_word(name, "dtype"))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "dtype is a problem's data type, and no name for a size");
    if (default_value < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "the default of the size %s is negative", name);
    return set(section(description, "sizes"), name, json_integer(default_value));
}

/* Equal values get equal keys, as 4 and 4.0 do. NULL if out of memory. */
static json_t *value_key(ks_value value)
{
    if (value.type == KS_VALUE_STRING)
        return json_sprintf("'%s", value.string);
    if (value.type == KS_VALUE_REAL && !ksi_real_to_integer(value.real, &value.integer))
        return json_sprintf("%a", value.real);
    return json_sprintf("%lld", (long long)value.integer);
}

/* `distinct` maps each value's key to the value. Lists that are joined often overlap, so a value
 * that comes again is left out. */
static ks_status keep_distinct(const json_t *values, json_t *distinct, json_t *kept)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        json_t *item = json_array_get(values, i);
        ks_value value;
        if (!ksi_value_from_json(item, &value))
            return ksi_fail(KS_ERROR_ARGUMENT, "a value must be a number, a boolean or a string");
        if (value.type == KS_VALUE_STRING)
            KSI_TRY(check_text("a value", value.string, true));

        json_t *key = value_key(value);
        bool done = key && (json_object_get(distinct, json_string_value(key)) ||
                            (json_object_set(distinct, json_string_value(key), item) == 0 &&
                             json_array_append(kept, item) == 0));
        json_decref(key);
        if (!done)
            return ksi_out_of_memory();
    }
    return KS_OK;
}

static ks_status find_default(const json_t *values, const json_t *default_value, size_t *index)
{
    ks_value wanted, value;
    *index = 0;
    if (!default_value)
        return KS_OK;
    for (; ksi_value_from_json(json_array_get(values, *index), &value); ++*index)
        if (ksi_value_from_json(default_value, &wanted) && ksi_value_equal(&value, &wanted))
            return KS_OK;
    return ksi_fail(KS_ERROR_ARGUMENT, "the default is not among the values");
}

static ks_status add_listed_parameter(ks_description *description, const char *name,
                                      const json_t *values, const json_t *default_value)
{
    if (json_array_size(values) == 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "it needs a list of one value or more");
    if (json_array_size(values) > KSI_MAX_VALUES)
        return ksi_fail(KS_ERROR_LIMIT, "it has more than the limit of %d values", KSI_MAX_VALUES);

    json_t *distinct = json_object(), *kept = json_array();
    size_t default_index = 0;
    ks_status status = keep_distinct(values, distinct, kept);
    if (status == KS_OK)
        status = find_default(kept, default_value, &default_index);
    if (status == KS_OK)
        status = set(section(description, "parameters"), name,
                     json_pack("{sO si sb}", "values", kept, "default", (int)default_index,
                               "states_default", default_value != NULL));
    json_decref(distinct);
    json_decref(kept);
    return status;
}

ks_status ksi_description_add_parameter(ks_description *description, const char *name,
                                        const json_t *values, const json_t *default_value)
{
    KSI_TRY(check_identifier(name));
    KSI_TRY(check_room(section(description, "parameters"), name, "parameters", KSI_MAX_PARAMETERS));
    json_t *evaluated = NULL;
    ks_status status = KS_OK;
    if (json_is_string(values))
        status = ksi_expression_list(json_string_value(values), &evaluated);
    if (status == KS_OK)
        status =
            add_listed_parameter(description, name, evaluated ? evaluated : values, default_value);
    json_decref(evaluated);
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "the parameter %s", name);
}

static ks_status append_value(json_t *list, const ks_value *value)
{
    if ((unsigned)value->type > KS_VALUE_STRING)
        return ksi_fail(KS_ERROR_ARGUMENT, "a value has the unknown type %d", (int)value->type);
    if (value->type == KS_VALUE_REAL && !isfinite(value->real))
        return ksi_fail(KS_ERROR_ARGUMENT, "a value is not finite");
    if (value->type == KS_VALUE_STRING)
        KSI_TRY(check_text("a value's string", value->string, true));
    return append(list, ksi_value_to_json(value));
}

ks_status ks_description_add_parameter(ks_description *description, const char *name,
                                       const ks_value *values, size_t value_count,
                                       const ks_value *default_value)
{
    KSI_REQUIRE(description);
    KSI_REQUIRE(name);
    KSI_REQUIRE(values);
    json_t *list = json_array(), *defaults = json_array();
    ks_status status = default_value ? append_value(defaults, default_value) : KS_OK;
    for (size_t i = 0; status == KS_OK && i < value_count && i <= KSI_MAX_VALUES; i++)
        status = append_value(list, &values[i]);
    status = status == KS_OK ? ksi_description_add_parameter(description, name, list,
                                                             json_array_get(defaults, 0))
                             : ksi_fail_in(status, "the parameter %s", name);
    json_decref(list);
    json_decref(defaults);
    return status;
}

ks_status ks_description_add_restriction(ks_description *description, const char *expression)
{
    KSI_REQUIRE(description);
    KSI_REQUIRE(expression);
    json_t *restrictions = section(description, "restrictions");
    KSI_TRY(check_room(restrictions, NULL, "restrictions", MAX_RESTRICTIONS));
    KSI_TRY(check_syntax(expression));
    return append(restrictions, json_string(expression));
}

ks_status ks_description_set_restriction_callback(ks_description *description,
                                                  ks_restriction_fn *is_legal, void *user)
{
    KSI_REQUIRE(description);
    description->callbacks.is_legal = is_legal;
    description->callbacks.is_legal_user = user;
    return KS_OK;
}

ks_status ks_description_add_metric(ks_description *description, const char *name,
                                    const char *expression)
{
    KSI_REQUIRE(description);
    KSI_REQUIRE(expression);
    KSI_TRY(check_name(name));
    KSI_TRY(check_room(section(description, "metrics"), name, "metrics", KSI_MAX_METRICS));
    if (strcmp(name, "time_us") == 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "time_us is measured, and no name for a metric");
    KSI_TRY(check_syntax(expression));
    return set(section(description, "metrics"), name, json_string(expression));
}

ks_status ks_description_set_objective(ks_description *description, const char *signal,
                                       bool maximize)
{
    KSI_REQUIRE(description);
    KSI_TRY(check_name(signal));
    return set(description->json, "objective",
               json_pack("{ss sb}", "signal", signal, "maximize", maximize));
}

ks_status ks_description_add_hint(ks_description *description, ks_bottleneck bottleneck,
                                  const char *parameter, int32_t direction)
{
    KSI_REQUIRE(description);
    KSI_TRY(check_identifier(parameter));
    KSI_TRY(check_room(section(description, "hints"), NULL, "hints", KSI_MAX_HINTS));
    if (bottleneck <= KS_BOTTLENECK_UNKNOWN || bottleneck > KS_BOTTLENECK_LAUNCH_OVERHEAD)
        return ksi_fail(KS_ERROR_ARGUMENT, "a hint needs a bottleneck, such as occupancy");
    if (direction < -1 || direction > 1)
        return ksi_fail(KS_ERROR_ARGUMENT, "a hint's direction must be -1, 0 or 1");
    return append(section(description, "hints"),
                  json_pack("{si ss si}", "bottleneck", (int)bottleneck, "parameter", parameter,
                            "direction", (int)direction));
}

/* Keeps the bytes, and names them in `object`. */
static ks_status add_blob(ks_description *description, json_t *object, const char *key,
                          const void *bytes, size_t size)
{
    json_t *blobs = section(description, "blobs");
    KSI_TRY(set(object, key, json_integer((json_int_t)json_array_size(blobs))));
    return append(blobs, json_stringn_nocheck(bytes, size));
}

/* As an absolute path, since the kernel may be compiled after a change of directory. */
static ks_status add_include_dir(json_t *kernel, const char *directory)
{
    char resolved[PATH_MAX];
    KSI_TRY(check_text("an include directory", directory, true));
    if (!realpath(directory, resolved))
        return ksi_fail_errno("find the include directory", directory);
    KSI_TRY(check_text("an include directory", resolved, true));
    return append(json_object_get(kernel, "include_dirs"), json_string(resolved));
}

static ks_status add_source(ks_description *description, json_t *kernel, const char *source,
                            size_t size)
{
    if (memchr(source, '\0', size))
        return ksi_fail(KS_ERROR_FORMAT, "the kernel's source holds zero bytes; save it as UTF-8");
    size_t bom = ksi_bom_length(source, size);
    return add_blob(description, kernel, "source", source + bom, size - bom);
}

static ks_status add_source_file(ks_description *description, json_t *kernel, const char *path)
{
    KSI_TRY(check_text("the source's path", path, true));
    char *source, *folder;
    size_t size;
    KSI_TRY(ksi_read_file(path, &source, &size));
    ks_status status = add_source(description, kernel, source, size);
    free(source);
    KSI_TRY(status);

    KSI_TRY(ksi_copy_string(path, &folder));
    status = add_include_dir(kernel, dirname(folder));
    free(folder);
    KSI_TRY(status);

    /* With its folder, or NVRTC would look for its headers in the current one first. */
    const char *slash = strrchr(path, '/');
    const json_t *own = json_array_get(json_object_get(kernel, "include_dirs"), 0);
    return set(kernel, "file",
               json_sprintf("%s/%s", json_string_value(own), slash ? slash + 1 : path));
}

static ks_status fill_kernel(ks_description *description, const ks_kernel_options *options,
                             json_t *kernel)
{
    if (options->source)
        KSI_TRY(add_source(description, kernel, options->source, strlen(options->source)));
    else if (options->source_path)
        KSI_TRY(add_source_file(description, kernel, options->source_path));
    for (size_t i = 0; i < options->include_dir_count; i++)
        KSI_TRY(add_include_dir(kernel, options->include_dirs ? options->include_dirs[i] : NULL));
    for (size_t i = 0; i < options->compiler_option_count; i++) {
        const char *option = options->compiler_options ? options->compiler_options[i] : NULL;
        KSI_TRY(check_text("a compiler option", option, true));
        KSI_TRY(append(json_object_get(kernel, "options"), json_string(option)));
    }
    return KS_OK;
}

static json_t *axes_to_json(const char *const axes[3])
{
    return json_pack("[s? s? s?]", axes[0], axes[1], axes[2]);
}

/* Keeps the kernel in `owner`, under the key "kernel". */
static ks_status add_kernel(ks_description *description, const ks_kernel_options *options,
                            bool may_share_source, json_t *owner)
{
    ks_kernel_options given;
    KSI_TRY(KSI_READ_SIZED(&given, options));
    bool shares_source = may_share_source && !given.source && !given.source_path;
    if (shares_source && !given.entry)
        return ksi_fail(KS_ERROR_ARGUMENT, "it needs an entry, or a source of its own");
    if (!shares_source && !given.source == !given.source_path)
        return ksi_fail(KS_ERROR_ARGUMENT, "a kernel needs exactly one of source and source_path");
    const char *entry = given.entry ? given.entry : ksi_json_string_at(description->json, "name");
    KSI_TRY(check_text("the entry", entry, true));
    for (size_t axis = 0; axis < 3; axis++) {
        if (given.grid[axis] && given.grid_divisor[axis])
            return ksi_fail(KS_ERROR_ARGUMENT, "an axis takes a grid or a grid_divisor, not both");
        KSI_TRY(check_syntax(given.block[axis]));
        KSI_TRY(check_syntax(given.grid[axis]));
        KSI_TRY(check_syntax(given.grid_divisor[axis]));
    }
    KSI_TRY(check_syntax(given.shared_bytes));

    json_t *kernel = json_pack("{ss s[] s[] ss?}", "entry", entry, "options", "include_dirs",
                               "shared_bytes", given.shared_bytes);
    ksi_json_put(&kernel, "block", axes_to_json(given.block));
    ksi_json_put(&kernel, "grid", axes_to_json(given.grid));
    ksi_json_put(&kernel, "grid_divisor", axes_to_json(given.grid_divisor));
    ks_status status = kernel ? fill_kernel(description, &given, kernel) : ksi_out_of_memory();
    if (status == KS_OK)
        status = set(owner, "kernel", json_incref(kernel));
    json_decref(kernel);
    return status;
}

ks_status ks_description_set_kernel(ks_description *description, const ks_kernel_options *options)
{
    KSI_REQUIRE(description);
    KSI_REQUIRE(options);
    return add_kernel(description, options, false, description->json);
}

ks_status ks_description_set_generator(ks_description *description, ks_generate_fn *generate,
                                       void *user, const char *version)
{
    KSI_REQUIRE(description);
    KSI_REQUIRE(generate);
    KSI_TRY(ksi_check_utf8(version, "the version"));
    KSI_TRY(set(description->json, "generator", json_string(version ? version : "")));
    description->callbacks.generate = generate;
    description->callbacks.generate_user = user;
    return KS_OK;
}

ks_status ksi_description_drop_kernel(ks_description *description, const char *reason)
{
    json_object_del(description->json, "kernel");
    json_array_clear(section(description, "arguments"));
    return set(description->json, "unusable_kernel", json_string_nocheck(reason));
}

static ks_status check_argument(const ks_argument *argument)
{
    size_t element_size = ksi_dtype_size(argument->dtype);
    bool is_output = argument->kind == KS_ARGUMENT_OUTPUT || argument->kind == KS_ARGUMENT_INOUT;
    if ((unsigned)argument->kind > KS_ARGUMENT_CONSTANT || element_size == 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "it needs a known kind and dtype");
    if (argument->data_count > PTRDIFF_MAX / element_size ||
        argument->expected_count > PTRDIFF_MAX / element_size)
        return ksi_fail(KS_ERROR_ARGUMENT, "its count of elements is impossibly large");
    if (argument->data && argument->value)
        return ksi_fail(KS_ERROR_ARGUMENT, "it takes a value or data, not both");
    if (argument->expected && argument->expected_value)
        return ksi_fail(KS_ERROR_ARGUMENT, "it takes an expected value or expected data, not both");
    if ((argument->expected || argument->expected_value) && !is_output)
        return ksi_fail(KS_ERROR_ARGUMENT, "only an output can have expected data");
    if (argument->fields && argument->dtype != KS_U8)
        return ksi_fail(KS_ERROR_ARGUMENT, "with fields, its dtype must be u8 and its count bytes");
    if (argument->kind == KS_ARGUMENT_SCALAR) {
        if (argument->count || !(argument->data || argument->value))
            return ksi_fail(KS_ERROR_ARGUMENT, "a scalar needs one value, and has no count");
    } else if (!argument->data != !argument->data_count ||
               !argument->expected != !argument->expected_count) {
        return ksi_fail(KS_ERROR_ARGUMENT, "its data and their count must come together");
    } else if (!argument->count && !argument->data && !argument->expected) {
        return ksi_fail(KS_ERROR_ARGUMENT, "it needs a count, or data");
    }
    KSI_TRY(ksi_check_utf8(argument->fields, "its fields"));
    KSI_TRY(check_syntax(argument->count));
    KSI_TRY(check_syntax(argument->expected_value));
    return check_syntax(argument->value);
}

static ks_status fill_argument(ks_description *description, const ks_argument *given, json_t *json)
{
    size_t size = ksi_dtype_size(given->dtype);
    size_t data_count = given->data_count ? given->data_count : 1; /* a scalar may leave it 0 */
    if (given->data)
        KSI_TRY(add_blob(description, json, "data", given->data, data_count * size));
    if (given->expected)
        KSI_TRY(
            add_blob(description, json, "expected", given->expected, given->expected_count * size));
    return append(section(description, "arguments"), json_incref(json));
}

ks_status ks_description_add_argument(ks_description *description, const ks_argument *argument)
{
    KSI_REQUIRE(description);
    KSI_REQUIRE(argument);
    ks_argument given;
    KSI_TRY(KSI_READ_SIZED(&given, argument));
    KSI_TRY(check_name(given.name));
    KSI_TRY(check_room(section(description, "arguments"), NULL, "arguments", KSI_MAX_ARGUMENTS));
    ks_status status = check_argument(&given);
    if (status != KS_OK)
        return ksi_fail_in(status, "the argument %s", given.name);

    json_t *json =
        json_pack("{ss si si ss? ss? ss? ss?}", "name", given.name, "kind", (int)given.kind,
                  "dtype", (int)given.dtype, "count", given.count, "value", given.value,
                  "expected_value", given.expected_value, "fields", given.fields);
    status = json ? fill_argument(description, &given, json) : ksi_out_of_memory();
    json_decref(json);
    return status;
}

const char *ks_description_argument(const ks_description *description, size_t index,
                                    ks_argument_kind *kind, ks_dtype *dtype)
{
    const json_t *argument =
        description ? json_array_get(section(description, "arguments"), index) : NULL;
    if (kind)
        *kind = (ks_argument_kind)ksi_json_integer_at(argument, "kind");
    if (dtype)
        *dtype = (ks_dtype)ksi_json_integer_at(argument, "dtype");
    return ksi_json_string_at(argument, "name");
}

ks_status ks_description_set_check(ks_description *description, const ks_check_options *options)
{
    KSI_REQUIRE(description);
    ks_check_options given;
    KSI_TRY(KSI_READ_SIZED(&given, options));
    if (!(given.absolute >= 0 && given.relative >= 0 && isfinite(given.absolute + given.relative)))
        return ksi_fail(KS_ERROR_ARGUMENT, "a tolerance must be finite and not negative");
    if (given.waived && (given.verify || given.kernel || given.reference))
        return ksi_fail(KS_ERROR_ARGUMENT, "a check that is waived takes no reference or callback");
    KSI_TRY(ksi_check_utf8(given.reference, "the reference"));
    KSI_TRY(ksi_check_utf8(given.depends_on, "depends_on"));

    json_t *check = json_pack("{sf sf ss? ss? sb}", "absolute", given.absolute, "relative",
                              given.relative, "reference", given.reference, "depends_on",
                              given.depends_on, "waived", given.waived);
    ks_status status =
        check && given.kernel ? add_kernel(description, given.kernel, true, check) : KS_OK;
    if (status != KS_OK) {
        json_decref(check);
        return ksi_fail_in(status, "the reference kernel");
    }
    KSI_TRY(set(description->json, "check", check));
    description->callbacks.verify = given.verify;
    description->callbacks.verify_user = given.user;
    return KS_OK;
}

ks_status ks_description_set_host_function(ks_description *description, ks_measure_fn *measure,
                                           void *user, const char *version)
{
    KSI_REQUIRE(description);
    KSI_REQUIRE(measure);
    KSI_TRY(set(description->json, "version", json_string_nocheck(version ? version : "")));
    description->callbacks.measure = measure;
    description->callbacks.measure_user = user;
    return KS_OK;
}
