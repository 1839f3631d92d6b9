#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* Parses `*size` bytes at `part`, and sets that to how many of them the value took. */
static ks_status parse(const char *data, const char *part, size_t *size, const char *name,
                       size_t flags, json_t **json)
{
    size_t bom = ksi_bom_length(part, *size);
    json_error_t error;
    locale_t callers = ksi_use_c_locale();
    *json = json_loadb(part + bom, *size - bom, flags, &error);
    uselocale(callers);
    if (*json) {
        *size = bom + (size_t)error.position;
        return KS_OK;
    }
    enum json_error_code code = json_error_code(&error);
    if (error.text[0] == '\0' || code == json_error_out_of_memory)
        return ksi_out_of_memory();
    if (part == data && *size == bom)
        return ksi_fail(KS_ERROR_FORMAT, "%s is empty", name);

    const char *newline = memrchr(data, '\n', (size_t)(part - data));
    ptrdiff_t indent = error.line > 1 ? 0 : part - (newline ? newline + 1 : data);
    return ksi_fail(code == json_error_stack_overflow ? KS_ERROR_LIMIT : KS_ERROR_FORMAT,
                    "%s:%zu:%td: %s%s", name, ksi_line_of(data, part) + error.line - 1,
                    indent + error.column, error.text,
                    code == json_error_invalid_utf8 ? "; save the file as UTF-8" : "");
}

ks_status ksi_json_parse_with(const char *data, size_t size, const char *name, size_t flags,
                              json_t **json)
{
    return parse(data, data, &size, name, flags, json);
}

ks_status ksi_json_parse_first(const char *data, const char *part, size_t *size, const char *name,
                               json_t **json)
{
    return parse(data, part, size, name,
                 JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, json);
}

ks_status ksi_json_parse(const char *data, size_t size, const char *name, json_t **json)
{
    return parse(data, data, &size, name, JSON_REJECT_DUPLICATES, json);
}

ks_status ksi_json_load(const char *path, json_t **json)
{
    *json = NULL;
    char *data;
    size_t size;
    KSI_TRY(ksi_read_file(path, &data, &size));
    ks_status status = ksi_json_parse(data, size, path, json);
    free(data);
    return status;
}

static int append(const char *bytes, size_t length, void *text)
{
    ksi_text_add(text, bytes, length);
    return 0;
}

void ksi_json_dump(ksi_text *text, const json_t *json, size_t flags)
{
    locale_t callers = ksi_use_c_locale();
    if (!json || json_dump_callback(json, append, text, flags | JSON_ENCODE_ANY) != 0)
        text->failed = true;
    uselocale(callers);
}

void ksi_json_print_string(ksi_text *text, const char *string)
{
    json_t *json = json_string(string);
    ksi_json_dump(text, json, 0);
    json_decref(json);
}

static void print_member(ksi_text *text, bool is_first, const char *key, json_t *value)
{
    ksi_text_add(text, ",", !is_first);
    if (key) {
        ksi_json_print_string(text, key);
        ksi_text_add(text, ":", 1);
    }
    ksi_json_print(text, value);
}

void ksi_json_print(ksi_text *text, json_t *json)
{
    size_t index = 0;
    const char *key;
    json_t *value;
    if (json_is_object(json)) {
        ksi_text_add(text, "{", 1);
        json_object_foreach (json, key, value) {
            print_member(text, index++ == 0, key, value);
        }
        ksi_text_add(text, "}", 1);
    } else if (json_is_array(json)) {
        ksi_text_add(text, "[", 1);
        json_array_foreach (json, index, value) {
            print_member(text, index == 0, NULL, value);
        }
        ksi_text_add(text, "]", 1);
    } else if (json_is_real(json)) {
        ksi_text_real(text, json_real_value(json));
    } else {
        ksi_json_dump(text, json, 0);
    }
}

ks_status ksi_json_other_members(json_t *object, const char *const *known, char **printed)
{
    ksi_text text = {0};
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *const *name = known;
        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            print_member(&text, false, key, value);
    }
    *printed = NULL;
    return text.length > 0 || text.failed ? ksi_text_finish(&text, printed) : KS_OK;
}

ks_status ksi_check_utf8(const char *text, const char *what)
{
    json_error_t error = {0}; /* jansson sets no code if memory runs out */
    json_t *json = json_pack_ex(&error, 0, "s", text ? text : "");
    bool invalid = !json && json_error_code(&error) == json_error_invalid_utf8;
    json_decref(json);
    return invalid ? ksi_fail(KS_ERROR_ARGUMENT, "%s is not UTF-8", what) : KS_OK;
}

bool ksi_json_integer(const json_t *json, int64_t *value)
{
    *value = json_integer_value(json);
    return json_is_integer(json) ||
           (json_is_real(json) && ksi_real_to_integer(json_real_value(json), value));
}

json_t *ksi_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

const char *ksi_json_string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

void ksi_json_put(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) != 0) {
        json_decref(*object);
        *object = NULL;
    }
}

double ksi_json_number_at(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    return json_is_number(number) ? json_number_value(number) : NAN;
}

json_t *ksi_json_hash(uint64_t hash)
{
    return json_sprintf("%016llx", (unsigned long long)hash);
}

uint64_t ksi_json_hash_at(const json_t *object, const char *key)
{
    const char *digits = ksi_json_string_at(object, key);
    return digits ? strtoull(digits, NULL, 16) : 0;
}
