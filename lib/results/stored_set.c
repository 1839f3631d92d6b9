#include "results/stored_set.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/file.h"

enum { FORMAT_VERSION = 1 };

void ksi_stored_set_clear(ksi_stored_set *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        ksi_stored_release(entries->items[i]);
    free(entries->items);
    *entries = (ksi_stored_set){0};
}

/* The index of the first entry that is not before `like`. */
static size_t position_of(const ksi_stored_set *entries, const ksi_stored_record *like)
{
    size_t low = 0, high = entries->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ksi_stored_compare(entries->items[middle], like) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

ksi_stored_record *ksi_stored_set_find(const ksi_stored_set *entries, const ksi_stored_record *like)
{
    size_t at = position_of(entries, like);
    bool found = at < entries->count && ksi_stored_compare(entries->items[at], like) == 0;
    return found ? entries->items[at] : NULL;
}

ks_status ksi_stored_set_put(ksi_stored_set *entries, ksi_stored_record *entry)
{
    KSI_TRY(KSI_RESERVE(entries->items, entries->capacity, entries->count + 1));
    size_t at = position_of(entries, entry);
    ksi_stored_record *old = ksi_stored_set_find(entries, entry);
    if (!old)
        memmove(entries->items + at + 1, entries->items + at,
                (entries->count++ - at) * sizeof(ksi_stored_record *));
    entries->items[at] = ksi_retain(entry);
    ksi_stored_release(old);
    return KS_OK;
}

/* Of two entries with one key. NULL if out of memory. */
static ksi_stored_record *newest(ksi_stored_record *a, ksi_stored_record *b)
{
    if (a == b || a->measured_at != b->measured_at)
        return a->measured_at > b->measured_at ? a : b;

    /* Other tools' files carry no date, and a longer run of theirs should replace a shorter. */
    double lead = b->leaders[0].score - a->leaders[0].score;
    if (lead != 0)
        return (lead > 0) != a->method.maximize ? a : b;
    ksi_text first = {0}, second = {0};
    ksi_stored_print(&first, a);
    ksi_stored_print(&second, b);
    ksi_stored_record *winner = NULL;
    if (!first.failed && !second.failed)
        winner = strcmp(first.data, second.data) >= 0 ? a : b;
    free(first.data);
    free(second.data);
    return winner;
}

ks_status ksi_stored_set_merge(ksi_stored_set *entries, const ksi_stored_set *more,
                               ksi_precedence precedence)
{
    ksi_stored_set merged = {0};
    KSI_TRY(KSI_RESERVE(merged.items, merged.capacity, entries->count + more->count));
    for (size_t i = 0, j = 0; i < entries->count || j < more->count;) {
        int order = i == entries->count ? 1
                    : j == more->count  ? -1
                                        : ksi_stored_compare(entries->items[i], more->items[j]);
        ksi_stored_record *next = order <= 0 ? entries->items[i] : more->items[j];
        if (order == 0 && precedence == KSI_NEWEST_WINS)
            next = newest(next, more->items[j]);
        if (!next) {
            ksi_stored_set_clear(&merged);
            return ksi_out_of_memory();
        }
        merged.items[merged.count++] = ksi_retain(next);
        i += order <= 0;
        j += order >= 0;
    }
    ksi_stored_set_clear(entries);
    *entries = merged;
    return KS_OK;
}

static int compare_items(const void *a, const void *b)
{
    return ksi_stored_compare(*(ksi_stored_record *const *)a, *(ksi_stored_record *const *)b);
}

/* A file that was joined by hand, or by git, may be out of order and have a key twice. */
static ks_status put_in_order(ksi_stored_set *entries)
{
    ksi_stored_record **items = entries->items;
    size_t ordered = 1;
    while (ordered < entries->count && compare_items(&items[ordered - 1], &items[ordered]) < 0)
        ordered++;
    if (ordered >= entries->count)
        return KS_OK;

    qsort(items, entries->count, sizeof(ksi_stored_record *), compare_items);
    ks_status status = KS_OK;
    size_t last = 0;
    for (size_t i = 1; i < entries->count; i++) {
        if (ksi_stored_compare(items[last], items[i]) != 0) {
            items[++last] = items[i];
            continue;
        }
        ksi_stored_record *winner = newest(items[last], items[i]);
        if (!winner) {
            status = ksi_out_of_memory();
            winner = items[last];
        }
        ksi_stored_release(winner == items[i] ? items[last] : items[i]);
        items[last] = winner;
    }
    entries->count = last + 1;
    return status;
}

/* Other tools reorder a file's members, so the version may come last. */
typedef struct file_reader {
    const char *text, *source;
    ksi_scanner scanner;
    ksi_stored_set *entries;
    ksi_text unknown;
    bool has_format, has_records;
    int64_t version;
} file_reader;

static ks_status read_records(file_reader *reader)
{
    ksi_scanner *scanner = &reader->scanner;
    ksi_stored_set *entries = reader->entries;
    for (bool more = ksi_scan_open(scanner, '['); more; more = ksi_scan_next(scanner, ']')) {
        KSI_TRY(KSI_RESERVE(entries->items, entries->capacity, entries->count + 1));
        ks_status status =
            ksi_stored_read(scanner, reader->source, &entries->items[entries->count]);
        if (status != KS_OK)
            return ksi_fail_in(status, "%s:%zu: record %zu", reader->source,
                               ksi_line_of(reader->text, scanner->at), entries->count + 1);
        entries->count++;
    }
    return KS_OK;
}

/* A fault in the records is passed over at first: a later version of the format would explain it.
 */
static ks_status read_members(file_reader *reader)
{
    ksi_scanner *scanner = &reader->scanner;
    ks_status status = KS_OK;
    for (bool more = ksi_scan_open(scanner, '{'); more; more = ksi_scan_next(scanner, '}')) {
        ksi_token name = ksi_scan_name(scanner);
        if (ksi_token_is(name, "\"format\"")) {
            reader->has_format = ksi_token_is(ksi_scan_value(scanner), KSI_RESULTS_FORMAT);
        } else if (ksi_token_is(name, "\"version\"")) {
            if (!ksi_token_integer(ksi_scan_value(scanner), &reader->version))
                reader->version = 0;
        } else if (ksi_token_is(name, "\"records\"")) {
            scanner->failed |= reader->has_records;
            reader->has_records = ksi_scan_peek(scanner) == '[';
            ksi_scanner start = *scanner;
            if (!reader->has_records || (status = read_records(reader)) != KS_OK) {
                *scanner = start;
                ksi_scan_value(scanner);
            }
        } else {
            ksi_scan_keep_member(scanner, name, &reader->unknown);
        }
    }
    return status;
}

static ks_status fail_syntax(const file_reader *reader, size_t size)
{
    json_t *json;
    ks_status status = ksi_json_parse(reader->text, size, reader->source, &json);
    if (status == KS_ERROR_FORMAT && size > 0 && !strstr(reader->text, KSI_RESULTS_FORMAT))
        ksi_set_message("%s; if it is a trial log or another tool's file, import it instead",
                        ks_last_error());
    KSI_TRY(status);
    bool is_object = json_is_object(json);
    json_decref(json);
    size_t line = ksi_line_of(reader->text, reader->scanner.at);
    if (is_object)
        return ksi_fail(KS_ERROR_LIMIT, "%s:%zu: it is nested deeper than the limit of %d",
                        reader->source, line, KSI_SCANNER_MAX_DEPTH);
    return ksi_fail(KS_ERROR_FORMAT, "%s:%zu: a results file must be a JSON object", reader->source,
                    line);
}

static ks_status read_file(file_reader *reader, size_t size)
{
    ks_status status = read_members(reader);
    ksi_scan_peek(&reader->scanner);
    if (reader->scanner.failed || reader->scanner.at != reader->text + size)
        return fail_syntax(reader, size);
    if (!reader->has_format)
        return ksi_fail(KS_ERROR_FORMAT,
                        "%s is not a results file, which has \"format\": " KSI_RESULTS_FORMAT
                        "; other tools' files must be imported",
                        reader->source);
    if (reader->version > FORMAT_VERSION)
        return ksi_fail(KS_ERROR_FORMAT,
                        "%s has version %lld of the format, and this library reads version %d: "
                        "upgrade the library",
                        reader->source, (long long)reader->version, FORMAT_VERSION);
    if (reader->version < 1 || !reader->has_records)
        return ksi_fail(KS_ERROR_FORMAT,
                        "%s needs a number as its \"version\", and an array of \"records\"",
                        reader->source);
    KSI_TRY(status);
    return reader->unknown.failed ? ksi_out_of_memory() : put_in_order(reader->entries);
}

ks_status ksi_stored_set_parse(const char *text, size_t size, const char *source,
                               ksi_stored_set *entries, char **unknown)
{
    *entries = (ksi_stored_set){0};
    file_reader reader = {.text = text,
                          .source = source,
                          .scanner = {.at = text + ksi_bom_length(text, size)},
                          .entries = entries};
    reader.scanner.seen = calloc(KSI_SCANNER_MEMORY, sizeof(ksi_token));
    ks_status status = reader.scanner.seen ? read_file(&reader, size) : ksi_out_of_memory();
    free(reader.scanner.seen);
    if (status != KS_OK)
        ksi_stored_set_clear(entries);
    if (status == KS_OK && unknown)
        *unknown = reader.unknown.data;
    else
        free(reader.unknown.data);
    return status;
}

void ksi_stored_set_print(ksi_text *text, const ksi_stored_set *entries, const char *unknown)
{
    ksi_text_printf(text, "{\"format\":" KSI_RESULTS_FORMAT ",\"version\":%d%s,\"records\":[",
                    FORMAT_VERSION, unknown ? unknown : "");
    for (size_t i = 0; i < entries->count; i++) {
        ksi_text_printf(text, "%s\n", i ? "," : "");
        ksi_stored_print(text, entries->items[i]);
    }
    ksi_text_printf(text, "\n]}\n");
}
