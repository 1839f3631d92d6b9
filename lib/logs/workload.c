/* Workloads, from CSV as editors and spreadsheets save it. */
#include <kernelselect/workload.h>

#include <stdlib.h>

#include "base/array.h"
#include "base/file.h"
#include "model/problem.h"

enum { MAX_COLUMNS = 256, MAX_PROBLEMS = 1000 * 1000, MOST_WARNINGS = 10 };

typedef struct item {
    ks_problem problem;
    double weight;
    const char *class_name;
} item;

struct ks_workload {
    ks_family *family;
    char *text; /* the file, cut into fields */
    item *items;
    size_t count, capacity;
    const ks_problem **problems;
    double *weights;
};

typedef struct row {
    char *fields[MAX_COLUMNS];
    size_t count; /* without the empty ones at its end */
    bool starts_quoted;
} row;

typedef struct csv_reader {
    const char *path; /* NULL for no warnings */
    size_t skipped_rows;
    char *at;
    char separator;
    size_t line, next_line; /* of the row just read, and of `at` */
} csv_reader;

/* Moves the text between the quotes to *field, and gives its end. NULL if a quote is missing. */
static char *unquote(csv_reader *reader, char *field)
{
    for (char *at = reader->at + 1; *at; at++) {
        if (*at == '"' && *++at != '"') {
            reader->at = at;
            return field;
        }
        reader->next_line += *at == '\n';
        *field++ = *at;
    }
    return NULL;
}

static ks_status read_row(csv_reader *reader, row *read)
{
    const char ends[] = {reader->separator, '\r', '\n', '\0'};
    reader->line = reader->next_line++;
    read->count = 0;
    read->starts_quoted = reader->at[strspn(reader->at, " ")] == '"';
    char ending = reader->separator;
    for (size_t column = 0; ending == reader->separator; column++) {
        char *field = reader->at += strspn(reader->at, " "), *end = field;
        if (*field == '"' && !(end = unquote(reader, field)))
            return ksi_fail(KS_ERROR_FORMAT, "a quote is never closed");
        size_t rest = strcspn(reader->at, ends);
        ending = reader->at[rest];
        *((char *)memmove(end, reader->at, rest) + rest) = '\0';
        reader->at += rest + (ending != '\0');

        field = ksi_trim(field);
        if (column < MAX_COLUMNS)
            read->fields[column] = field;
        if (*field && column >= MAX_COLUMNS)
            return ksi_fail(KS_ERROR_LIMIT, "a workload has at most %d columns", MAX_COLUMNS);
        if (*field)
            read->count = column + 1;
    }
    reader->at += ending == '\r' && *reader->at == '\n';
    return KS_OK;
}

static bool is_known(const ks_family *family, const char *column)
{
    return ksi_problem_has_field(family, column) || ksi_same_word(column, "weight") ||
           ksi_same_word(column, "class");
}

/* The one that the line has most of. A comma is the likeliest to be a part of a name, and a tab
 * after one is only padding. */
static char separator_of(const char *line)
{
    size_t counts[UCHAR_MAX + 1] = {0};
    for (size_t i = strcspn(line, "\r\n"); i-- > 0;)
        counts[(unsigned char)line[i]] += i == 0 || line[i - 1] != ',' || line[i] == ',';
    char most = ',';
    for (const char *other = ";\t"; *other; other++)
        if (counts[(size_t)*other] > 0 && counts[(size_t)*other] >= counts[(size_t)most])
            most = *other;
    return most;
}

/* A spreadsheet's failed formula, such as #N/A or #REF!, is not a remark. */
static bool is_remark(const row *values)
{
    const char *first = values->fields[0];
    if (first[0] != '#')
        return false;
    const char *end = first + 1 + strspn(first + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strcmp(first, "#N/A") != 0 && strcmp(end, "!") != 0 && strcmp(end, "?") != 0;
}

static char *without_hash(char *field)
{
    return field + strspn(field, "# ");
}

static bool has_number(const row *values)
{
    double number;
    for (size_t i = 0; i < values->count; i++)
        if (ksi_parse_real(without_hash(values->fields[i]), &number))
            return true;
    return false;
}

/* Prose is skipped in silence, but a row with a number may have been meant as a problem. */
static void skip_row(csv_reader *reader, const row *values, const char *reason)
{
    if (has_number(values))
        ksi_log(reader->skipped_rows++ < MOST_WARNINGS ? KS_LOG_WARNING : KS_LOG_DEBUG,
                "%s:%zu: passing over this row, which %s", reader->path, reader->line, reason);
}

static bool names_a_field(const row *values, const ks_family *family)
{
    for (size_t i = 0; i < values->count; i++)
        if (ksi_problem_has_field(family, values->fields[i]))
            return true;
    return false;
}

/* The header is the first row that names a field; a title may stand above it. */
static ks_status find_header(csv_reader *reader, const ks_family *family, bool in_remark,
                             row *header)
{
    while (*reader->at) {
        reader->separator = separator_of(reader->at);
        KSI_TRY(read_row(reader, header));
        if (in_remark)
            header->fields[0] = without_hash(header->fields[0]);
        if (!is_remark(header) && names_a_field(header, family))
            return KS_OK;
        if (reader->path)
            skip_row(reader, header, "stands above the header");
    }
    reader->line = 1;
    return ksi_fail(KS_ERROR_FORMAT, "no header row names a size of %s, such as \"%s\"",
                    family->name, family->size_count > 0 ? family->sizes[0].name : "dtype");
}

/* A header may start with #, as NumPy writes it or as a column of row numbers is named. A remark
 * may name fields too, so such a row counts only in a file with no other header. Reading cuts the
 * text up, so that is tried on a copy. */
static ks_status read_header(csv_reader *reader, const ks_family *family, row *header)
{
    char *copy;
    KSI_TRY(ksi_copy_string(reader->at, &copy));
    bool in_remark = find_header(&(csv_reader){.at = copy}, family, false, header) != KS_OK;
    free(copy);
    return find_header(reader, family, in_remark, header);
}

/* Case counts only where it tells two sizes apart. */
static bool mean_the_same(const ks_family *family, const char *a, const char *b)
{
    return ksi_same_word(a, b) &&
           ksi_problem_find_size(family, a) == ksi_problem_find_size(family, b);
}

static ks_status check_header(const row *header, const ks_family *family, const char *path)
{
    for (size_t i = 0; i < header->count; i++) {
        const char *name = header->fields[i];
        if (!is_known(family, name)) {
            if (*name)
                ksi_log(KS_LOG_WARNING, "%s: passing over the column \"%s\"", path, name);
            continue;
        }
        for (size_t j = 0; j < i; j++)
            if (mean_the_same(family, header->fields[j], name))
                return ksi_fail(KS_ERROR_FORMAT, "the header names %s twice", name);
    }
    return KS_OK;
}

static ks_status read_weight(char *field, char separator, double *weight)
{
    /* Where semicolons separate, the comma is the decimal mark. With tabs, either may be. */
    char *mark = strpbrk(field, separator == ';' ? "." : separator == ',' ? "," : ".,");
    bool is_grouping =
        mark && mark - field <= 3 && field[0] != '0' && strspn(mark + 1, "0123456789") == 3;
    if (is_grouping)
        return ksi_fail(KS_ERROR_FORMAT,
                        "the weight \"%s\" is ambiguous: write no separators of thousands", field);
    if ((mark = strchr(field, ',')))
        *mark = '.';
    if (!ksi_parse_real(field, weight) || *weight <= 0)
        return ksi_fail(KS_ERROR_FORMAT, "the weight must be a positive number, not \"%s\"", field);
    return KS_OK;
}

static ks_status read_item(const row *header, const row *values, char separator, item *read)
{
    if (values->count > header->count)
        return ksi_fail(KS_ERROR_FORMAT, "the row has %zu fields, and the header %zu",
                        values->count, header->count);
    for (size_t i = 0; i < values->count; i++) {
        const char *name = header->fields[i];
        char *value = values->fields[i];
        if (*value == '\0')
            continue;
        if (ksi_problem_has_field(read->problem.family, name)) {
            KSI_TRY(ksi_problem_set_typed(&read->problem, name, value));
        } else if (ksi_same_word(name, "weight")) {
            KSI_TRY(read_weight(value, separator, &read->weight));
        } else if (ksi_same_word(name, "class")) {
            if (ksi_same_word(value, "total") || ksi_same_word(value, "sum"))
                return ksi_fail(KS_ERROR_FORMAT,
                                "\"%s\" looks like a row of sums: remove it, or rename its class",
                                value);
            read->class_name = value;
        }
    }
    return ksi_problem_settle(&read->problem);
}

/* As where files were joined. */
static bool repeats(const row *values, const row *header)
{
    for (size_t i = 0; i < values->count; i++)
        if (i == header->count ||
            strcmp(without_hash(values->fields[i]), without_hash(header->fields[i])) != 0)
            return false;
    return true;
}

/* A class such as "#1 decode" is told from a row that was commented out by its quotes. */
static bool is_commented_out(const row *values, const row *header, const ks_family *family)
{
    const char *column = header->fields[0];
    bool may_be_label = !ksi_problem_has_field(family, column) && !ksi_same_word(column, "weight");
    return is_remark(values) && !(may_be_label && values->starts_quoted && has_number(values));
}

static ks_status read_items(csv_reader *reader, ks_workload *workload)
{
    row header, values;
    KSI_TRY(read_header(reader, workload->family, &header));
    KSI_TRY(check_header(&header, workload->family, reader->path));
    while (*reader->at) {
        KSI_TRY(read_row(reader, &values));
        if (repeats(&values, &header))
            continue;
        if (is_commented_out(&values, &header, workload->family)) {
            skip_row(reader, &values, "starts with #; if that is part of a name, put it in quotes");
            continue;
        }
        if (workload->count == MAX_PROBLEMS)
            return ksi_fail(KS_ERROR_LIMIT, "a workload has at most %d problems", MAX_PROBLEMS);
        KSI_TRY(KSI_RESERVE(workload->items, workload->capacity, workload->count + 1));
        item *next = &workload->items[workload->count++];
        *next = (item){ksi_problem_begin(workload->family), .weight = 1, .class_name = ""};
        KSI_TRY(read_item(&header, &values, reader->separator, next));
    }
    if (reader->skipped_rows > MOST_WARNINGS)
        ksi_log(KS_LOG_WARNING, "%s: passing over %zu more such rows", reader->path,
                reader->skipped_rows - MOST_WARNINGS);
    return KS_OK;
}

static ks_status fill(ks_workload *workload, const char *path)
{
    size_t size;
    KSI_TRY(ksi_read_file(path, &workload->text, &size));
    if (strlen(workload->text) != size)
        return ksi_fail(KS_ERROR_FORMAT, "%s is not text in UTF-8: save it as CSV UTF-8", path);
    csv_reader reader = {path, .at = workload->text + ksi_bom_length(workload->text, size),
                         .next_line = 1};
    ks_status status = read_items(&reader, workload);
    if (status != KS_OK)
        return ksi_fail_in(status == KS_ERROR_ARGUMENT ? KS_ERROR_FORMAT : status, "%s:%zu", path,
                           reader.line);

    workload->problems = calloc(workload->count + 1, sizeof(ks_problem *));
    workload->weights = calloc(workload->count + 1, sizeof *workload->weights);
    if (!workload->problems || !workload->weights)
        return ksi_out_of_memory();
    for (size_t i = 0; i < workload->count; i++) {
        workload->problems[i] = &workload->items[i].problem;
        workload->weights[i] = workload->items[i].weight;
    }
    return KS_OK;
}

ks_status ks_workload_load(const ks_family *family, const char *path, ks_workload **workload)
{
    KSI_REQUIRE_OUT(workload);
    KSI_REQUIRE(family);
    KSI_REQUIRE(path);
    ks_workload *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return ksi_out_of_memory();
    loaded->family = ksi_retain(family);
    ks_status status = fill(loaded, path);
    if (status == KS_OK)
        *workload = loaded;
    else
        ks_workload_release(loaded);
    return status;
}

size_t ks_workload_count(const ks_workload *workload)
{
    return workload ? workload->count : 0;
}

const ks_problem *const *ks_workload_problems(const ks_workload *workload)
{
    return workload ? workload->problems : NULL;
}

const double *ks_workload_weights(const ks_workload *workload)
{
    return workload ? workload->weights : NULL;
}

const char *ks_workload_class(const ks_workload *workload, size_t index)
{
    return index < ks_workload_count(workload) ? workload->items[index].class_name : NULL;
}

void ks_workload_release(ks_workload *workload)
{
    if (!workload)
        return;
    ks_family_release(workload->family);
    free(workload->text);
    free(workload->items);
    free(workload->problems);
    free(workload->weights);
    free(workload);
}
