#include "results/results_file.h"

#include <stdlib.h>

#include "base/json_cursor.h"
#include "base/members.h"

#define FORMAT_NAME "kernelselect-results"
enum { FORMAT_VERSION = 1 };

typedef struct file_reader {
    ksi_json_cursor cursor;
    ksi_stored_set *records;
    bool only_first;
    json_t *members; /* the file's own; "records" is an empty array here */

    /* A faulty record is reported last, since a later version of the format would explain it, and
     * other tools reorder members, so the version may follow the records. */
    ks_status fault;
} file_reader;

static ks_status read_record(file_reader *reader)
{
    ksi_json_cursor *cursor = &reader->cursor;
    ksi_json_more(cursor);
    const char *start = cursor->at;
    json_t *json;
    KSI_TRY(ksi_json_next(cursor, &json));
    if (reader->fault == KS_OK) {
        reader->fault = ksi_stored_set_append(reader->records, json, cursor->name);
        if (reader->fault != KS_OK)
            ksi_prefix_message("%s:%zu: record %zu", cursor->name,
                               ksi_line_of(cursor->start, start), reader->records->count + 1);
    }
    json_decref(json);
    return reader->only_first ? KS_ERROR_CANCELLED : KS_OK;
}

/* Reads what stands between commas, up to and including the bracket in `closing`. */
static ks_status read_items(file_reader *reader, char closing, ks_status (*read)(file_reader *))
{
    if (ksi_json_accept(&reader->cursor, closing))
        return KS_OK;
    do
        KSI_TRY(read(reader));
    while (ksi_json_accept(&reader->cursor, ','));
    if (ksi_json_accept(&reader->cursor, closing))
        return KS_OK;
    return ksi_json_fail_expected(&reader->cursor, closing == ']' ? "',' or ']'" : "',' or '}'");
}

static ks_status read_value_of(file_reader *reader, const char *name)
{
    ksi_json_cursor *cursor = &reader->cursor;
    if (!name || !ksi_json_accept(cursor, ':'))
        return ksi_json_fail_expected(cursor, "a name in quotes and a ':'");
    if (json_object_get(reader->members, name))
        return ksi_fail(KS_ERROR_FORMAT, "%s:%zu: \"%s\" is given twice", cursor->name,
                        ksi_line_of(cursor->start, cursor->at), name);
    json_t *value;
    if (strcmp(name, "records") == 0 && ksi_json_accept(cursor, '[')) {
        KSI_TRY(read_items(reader, ']', read_record));
        value = json_array();
    } else {
        KSI_TRY(ksi_json_next(cursor, &value));
    }
    return json_object_set_new(reader->members, name, value) == 0 ? KS_OK : ksi_out_of_memory();
}

static ks_status read_member(file_reader *reader)
{
    json_t *name;
    KSI_TRY(ksi_json_next(&reader->cursor, &name));
    ks_status status = read_value_of(reader, json_string_value(name));
    json_decref(name);
    return status;
}

static ks_status read_object(file_reader *reader)
{
    ksi_json_cursor *cursor = &reader->cursor;
    if (!ksi_json_accept(cursor, '{')) {
        json_t *other; /* jansson knows best what is wrong with text that is no JSON at all */
        KSI_TRY(ksi_json_parse(cursor->start, (size_t)(cursor->end - cursor->start), cursor->name,
                               &other));
        json_decref(other);
        return ksi_fail(KS_ERROR_FORMAT, "%s: a results file must be a JSON object", cursor->name);
    }
    KSI_TRY(read_items(reader, '}', read_member));
    return ksi_json_more(cursor) ? ksi_json_fail_expected(cursor, "end of file") : KS_OK;
}

static ks_status check_format(const json_t *members, const char *source)
{
    const char *format = ksi_json_string_at(members, "format");
    int64_t version = ksi_json_integer_at(members, "version");
    if (!format || strcmp(format, FORMAT_NAME) != 0)
        return ksi_fail(KS_ERROR_FORMAT,
                        "%s is not a results file, which has \"format\": \"" FORMAT_NAME
                        "\"; other tools' files must be imported",
                        source);
    if (version > FORMAT_VERSION)
        return ksi_fail(KS_ERROR_FORMAT,
                        "%s has version %lld of the format, and this library reads version %d: "
                        "upgrade the library",
                        source, (long long)version, FORMAT_VERSION);
    if (version < 1 || !json_is_array(json_object_get(members, "records")))
        return ksi_fail(KS_ERROR_FORMAT,
                        "%s needs a number as its \"version\", and an array of \"records\"",
                        source);
    return KS_OK;
}

static ks_status read_file(file_reader *reader, char **unknown)
{
    const ksi_json_cursor *cursor = &reader->cursor;
    size_t size = (size_t)(cursor->end - cursor->start);
    ks_status status = reader->members ? read_object(reader) : ksi_out_of_memory();
    if (status == KS_ERROR_CANCELLED)
        return reader->fault;
    if (status == KS_ERROR_FORMAT && size > 0 &&
        !memmem(cursor->start, size, FORMAT_NAME, strlen(FORMAT_NAME)))
        ksi_set_message("%s; if it is a trial log or another tool's file, import it instead",
                        ks_last_error());
    KSI_TRY(status);
    KSI_TRY(check_format(reader->members, cursor->name));
    KSI_TRY(reader->fault);
    KSI_TRY(ksi_stored_set_sort(reader->records));

    static const char *const known[] = {"format", "version", "records", NULL};
    return unknown ? ksi_json_other_members(reader->members, known, unknown) : KS_OK;
}

static ks_status parse(file_reader reader, char **unknown)
{
    *reader.records = (ksi_stored_set){0};
    reader.members = json_object();
    ks_status status = read_file(&reader, unknown);
    json_decref(reader.members);
    if (status != KS_OK)
        ksi_stored_set_clear(reader.records);
    return status;
}

ks_status ksi_results_file_parse(const char *text, size_t size, const char *source,
                                 ksi_stored_set *records, char **unknown)
{
    return parse((file_reader){ksi_json_cursor_over(source, text, size), .records = records},
                 unknown);
}

ks_status ksi_results_file_peek(const char *text, size_t size, const char *source,
                                ksi_stored_set *first)
{
    return parse((file_reader){ksi_json_cursor_over(source, text, size), first, .only_first = true},
                 NULL);
}

void ksi_results_file_print(ksi_text *text, const ksi_stored_set *records, const char *unknown)
{
    ksi_text_printf(text, "{\"format\":\"" FORMAT_NAME "\",\"version\":%d%s,\"records\":[",
                    FORMAT_VERSION, unknown ? unknown : "");
    for (size_t i = 0; i < records->count; i++) {
        ksi_text_printf(text, "%s\n", i ? "," : "");
        ksi_stored_print(text, records->items[i]);
    }
    ksi_text_printf(text, "\n]}\n");
}
