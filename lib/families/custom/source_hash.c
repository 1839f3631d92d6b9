/* Finds headers without preprocessing, and would rather find too many than too few: conditions are
 * ignored, every directory is searched, and a macro's value counts if it names a file, since an
 * #include may use it. A header too many only makes results stale a little too often. */
#include "families/custom/source_hash.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/file.h"
#include "base/hash.h"
#include "model/value.h"

enum { MAX_HEADERS = 10 * 1000, MAX_DIRECTORIES = 10 * 1000 };

typedef struct scan {
    ksi_source_stamp *stamp;
    json_t *directories;
} scan;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Adds the file to those still to be read, if there is one and it is new. */
static ks_status note_path(ksi_source_stamp *stamp, const char *directory, size_t directory_length,
                           const char *name, size_t name_length)
{
    char path[PATH_MAX];
    ksi_header header;
    if (directory_length + name_length + 2 > sizeof path)
        return KS_OK;
    snprintf(path, sizeof path, "%.*s/%.*s", *name == '/' ? 0 : (int)directory_length, directory,
             (int)name_length, name);
    if (stat(path, &header.seen) != 0 || !S_ISREG(header.seen.st_mode))
        return KS_OK;
    for (size_t i = 0; i < stamp->header_count; i++)
        if (is_same_file(&stamp->headers[i].seen, &header.seen))
            return KS_OK;

    if (stamp->header_count == MAX_HEADERS)
        return ksi_fail(KS_ERROR_LIMIT, "a kernel can include at most %d headers", MAX_HEADERS);
    KSI_TRY(KSI_RESERVE(stamp->headers, stamp->header_capacity, stamp->header_count + 1));
    KSI_TRY(ksi_copy_string(path, &header.path));
    stamp->headers[stamp->header_count++] = header;
    return KS_OK;
}

/* `includer` is the path of the file that names it, or NULL. */
static ks_status note_name(scan *s, const char *includer, const char *name, size_t length)
{
    if (includer)
        KSI_TRY(note_path(s->stamp, includer, (size_t)(strrchr(includer, '/') - includer), name,
                          length));
    size_t index;
    json_t *directory;
    json_array_foreach (s->directories, index, directory) {
        KSI_TRY(note_path(s->stamp, json_string_value(directory), json_string_length(directory),
                          name, length));
    }
    return KS_OK;
}

/* Notes the line's first name in quotes or angle brackets. */
static ks_status note_quoted(scan *s, const char *includer, const char *line)
{
    const char *opener = line + strcspn(line, "\"<\n");
    if (*opener != '"' && *opener != '<')
        return KS_OK;
    size_t length = strcspn(opener + 1, "\">\n");
    return length > 0 ? note_name(s, includer, opener + 1, length) : KS_OK;
}

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static ks_status read_code(scan *s, const char *path, const char *code)
{
    for (const char *at = code; *at; at++) {
        if (*at != '\r')
            s->stamp->hash = ksi_hash(s->stamp->hash, at, 1);
        const char *directive = *at == '#' ? at + 1 + strspn(at + 1, " \t") : "";
        if (after_prefix(directive, "include") || after_prefix(directive, "define"))
            KSI_TRY(note_quoted(s, path, directive));
    }
    s->stamp->hash = ksi_hash_string(s->stamp->hash, "");
    return KS_OK;
}

/* The value of an option with either spelling, or NULL. */
static const char *option_value(const char *option, const char *short_form, const char *long_form)
{
    const char *value = after_prefix(option, long_form);
    value = value ? value : after_prefix(option, short_form);
    return value ? value + strspn(value, "= ") : NULL;
}

int ksi_find_placeholder(const ks_family *family, const char *text)
{
    for (size_t i = 0; *text == '{' && i < family->parameter_count; i++) {
        size_t length = strlen(family->parameters[i].name);
        if (strncmp(text + 1, family->parameters[i].name, length) == 0 && text[length + 1] == '}')
            return (int)i;
    }
    return -1;
}

/* Adds `pattern` once for each value of each parameter that it names from the offset `from` on. */
static ks_status add_directory(scan *s, const ks_family *family, const char *pattern, size_t from)
{
    const char *brace = pattern + from;
    while (*brace && ksi_find_placeholder(family, brace) < 0)
        brace++;
    if (json_array_size(s->directories) >= MAX_DIRECTORIES)
        return ksi_fail(KS_ERROR_LIMIT, "a kernel can have at most %d include directories",
                        MAX_DIRECTORIES);
    if (!*brace)
        return json_array_append_new(s->directories, json_string(pattern)) == 0
                   ? KS_OK
                   : ksi_out_of_memory();

    const ks_parameter *parameter = &family->parameters[ksi_find_placeholder(family, brace)];
    for (size_t i = 0; i < parameter->value_count; i++) {
        ksi_text text = {0};
        ksi_text_add(&text, pattern, (size_t)(brace - pattern));
        ksi_value_print(&text, &parameter->values[i]);
        size_t filled = text.length;
        ksi_text_printf(&text, "%s", strchr(brace, '}') + 1);
        ks_status status =
            text.failed ? ksi_out_of_memory() : add_directory(s, family, text.data, filled);
        free(text.data);
        KSI_TRY(status);
    }
    return KS_OK;
}

static ks_status read_options(scan *s, const ks_family *family, const json_t *options)
{
    size_t index;
    json_t *item;
    json_array_foreach (options, index, item) {
        const char *directory = option_value(json_string_value(item), "-I", "--include-path");
        if (directory && !*directory && index + 1 < json_array_size(options)) /* "-I", "path" */
            directory = json_string_value(json_array_get(options, ++index));
        if (!directory)
            s->stamp->hash = ksi_hash_string(s->stamp->hash, json_string_value(item));
        else
            KSI_TRY(add_directory(s, family, directory, 0));
    }
    json_array_foreach (options, index, item) {
        const char *header = option_value(json_string_value(item), "-include", "--pre-include");
        KSI_TRY(header ? note_name(s, "./", header, strlen(header))
                       : note_quoted(s, NULL, json_string_value(item)));
    }
    return KS_OK;
}

static ks_status read_all(scan *s, const ksi_source_text *text)
{
    if (json_array_extend(s->directories, (json_t *)text->include_dirs) != 0 ||
        (!text->has_file && json_array_append_new(s->directories, json_string(".")) != 0))
        return ksi_out_of_memory();
    KSI_TRY(read_options(s, text->family, text->options));
    KSI_TRY(read_code(s, NULL, text->code));
    for (size_t i = 0; i < text->family->parameter_count; i++) {
        const ks_parameter *parameter = &text->family->parameters[i];
        for (size_t j = 0; j < parameter->value_count; j++)
            if (parameter->values[j].type == KS_VALUE_STRING)
                KSI_TRY(note_quoted(s, NULL, parameter->values[j].string));
    }
    for (size_t i = 0; i < s->stamp->header_count; i++) {
        const char *path = s->stamp->headers[i].path;
        char *code;
        size_t size;
        KSI_TRY(ksi_read_file(path, &code, &size));
        ks_status status = read_code(s, path, code + ksi_bom_length(code, size));
        free(code);
        KSI_TRY(status);
    }
    return KS_OK;
}

ks_status ksi_source_stamp_take(const ksi_source_text *text, ksi_source_stamp *stamp)
{
    scan s = {stamp, json_array()};
    stamp->hash = KSI_HASH_START;
    ks_status status = read_all(&s, text);
    json_decref(s.directories);
    return status;
}

void ksi_source_stamp_clear(ksi_source_stamp *stamp)
{
    for (size_t i = 0; i < stamp->header_count; i++)
        free(stamp->headers[i].path);
    free(stamp->headers);
    *stamp = (ksi_source_stamp){0};
}

static bool is_untouched(const ksi_header *header)
{
    struct stat now;
    return stat(header->path, &now) == 0 && is_same_file(&now, &header->seen) &&
           now.st_size == header->seen.st_size &&
           now.st_ctim.tv_sec == header->seen.st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == header->seen.st_ctim.tv_nsec;
}

ks_status ksi_source_hash_now(const ksi_source_text *text, const ksi_source_stamp *stamp,
                              uint64_t *hash)
{
    size_t untouched = 0;
    while (untouched < stamp->header_count && is_untouched(&stamp->headers[untouched]))
        untouched++;
    *hash = stamp->hash;
    if (untouched == stamp->header_count)
        return KS_OK;

    ksi_source_stamp fresh = {0};
    ks_status status = ksi_source_stamp_take(text, &fresh);
    *hash = fresh.hash;
    ksi_source_stamp_clear(&fresh);
    return status;
}
