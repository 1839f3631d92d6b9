#include "base/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/json.h"

static void add_cell(ksi_table *table, char *text, bool is_number)
{
    table->failed |=
        KSI_RESERVE(table->cells, table->cell_capacity, table->cell_count + 1) != KS_OK;
    if (table->failed)
        free(text);
    else
        table->cells[table->cell_count++] = (ksi_cell){text, is_number};
}

void ksi_table_text(ksi_table *table, const char *text)
{
    char *copy;
    table->failed |= ksi_copy_string(text, &copy) != KS_OK;
    add_cell(table, copy, false);
}

void ksi_table_take(ksi_table *table, ksi_text *text)
{
    char *string;
    table->failed |= ksi_text_finish(text, &string) != KS_OK;
    add_cell(table, string, false);
}

void ksi_table_number(ksi_table *table, double value, int decimals)
{
    ksi_text digits = {0};
    if (isfinite(value))
        ksi_text_printf(&digits, "%.*f", decimals, value);
    table->failed |= digits.failed;
    add_cell(table, digits.data, true);
}

void ksi_table_take_number(ksi_table *table, ksi_text *digits)
{
    char *string;
    table->failed |= ksi_text_finish(digits, &string) != KS_OK;
    add_cell(table, string, true);
}

static size_t row_count(const ksi_table *table)
{
    return table->cell_count / table->column_count;
}

/* Row 0 is the header. */
static ksi_cell cell_at(const ksi_table *table, size_t row, size_t column)
{
    if (row == 0)
        return (ksi_cell){(char *)table->columns[column], false};
    ksi_cell cell = table->cells[(row - 1) * table->column_count + column];
    return (ksi_cell){cell.text ? cell.text : "", cell.is_number};
}

static bool holds_numbers(const ksi_table *table, size_t column)
{
    return row_count(table) > 0 && cell_at(table, 1, column).is_number;
}

static bool is_control(char c)
{
    return (unsigned char)c < ' ' || c == '\x7f';
}

static size_t width_of(const char *string)
{
    size_t characters = 0;
    for (; *string; string++)
        characters += (*string & 0xC0) != 0x80;
    return characters;
}

/* A control character could move a terminal's cursor, so it shows as a space. */
static void print_aligned(const ksi_table *table, ksi_text *text)
{
    size_t *widths = calloc(table->column_count, sizeof *widths);
    text->failed |= !widths;
    for (size_t row = 0; widths && row <= row_count(table); row++) {
        for (size_t column = 0; column < table->column_count; column++) {
            size_t width = width_of(cell_at(table, row, column).text);
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    for (size_t row = 0; widths && row <= row_count(table); row++) {
        size_t gap = 0; /* printed only before more text, so no line ends in spaces */
        for (size_t column = 0; column < table->column_count; column++) {
            const char *string = cell_at(table, row, column).text;
            size_t padding = widths[column] - width_of(string);
            size_t before = holds_numbers(table, column) ? padding : 0;
            gap += before;
            if (*string) {
                ksi_text_printf(text, "%*s", (int)gap, "");
                gap = 0;
            }
            for (; *string; string++)
                ksi_text_add(text, is_control(*string) ? " " : string, 1);
            gap += padding - before + 2;
        }
        ksi_text_add(text, "\n", 1);
    }
    free(widths);
}

/* Appends one field of text, quoted if need be, so that no spreadsheet takes it for a formula. */
static void print_csv_text(ksi_text *text, const char *field)
{
    bool quoted = strpbrk(field, ",;\"\t\r\n");
    ksi_text_add(text, "\"", quoted);
    char first = field[strspn(field, " ")];
    ksi_text_add(text, "'", first && strchr("=+-@\t\r", first));
    ksi_text_add_escaped(text, field);
    ksi_text_add(text, "\"", quoted);
}

static void print_csv(const ksi_table *table, ksi_text *text)
{
    for (size_t row = 0; row <= row_count(table); row++) {
        for (size_t column = 0; column < table->column_count; column++) {
            ksi_cell cell = cell_at(table, row, column);
            if (cell.is_number)
                ksi_text_add(text, cell.text, strlen(cell.text));
            else
                print_csv_text(text, cell.text);
            ksi_text_add(text, column + 1 < table->column_count ? "," : "\n", 1);
        }
    }
}

static bool is_letter_or_digit(char c)
{
    return (c >= '0' && c <= '9') || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
}

static void print_markdown_text(ksi_text *text, const char *string)
{
    for (const char *at = string; *at; at++) {
        bool within_word = at > string && is_letter_or_digit(at[-1]) && is_letter_or_digit(at[1]);
        bool is_markup = *at == '_' ? !within_word : strchr("\\`*[]<>|&~$", *at) != NULL;
        ksi_text_add(text, "\\", is_markup);
        ksi_text_add(text, is_control(*at) ? " " : at, 1);
    }
}

static void print_markdown(const ksi_table *table, ksi_text *text)
{
    for (size_t row = 0; row <= row_count(table); row++) {
        for (size_t column = 0; column < table->column_count; column++) {
            ksi_text_printf(text, "| ");
            print_markdown_text(text, cell_at(table, row, column).text);
            ksi_text_printf(text, " ");
        }
        ksi_text_printf(text, "|\n");
        if (row > 0)
            continue;
        for (size_t column = 0; column < table->column_count; column++)
            ksi_text_printf(text, "|---%s", holds_numbers(table, column) ? ":" : "");
        ksi_text_printf(text, "|\n");
    }
}

static void print_json(const ksi_table *table, ksi_text *text)
{
    ksi_text_printf(text, "[");
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t column = i % table->column_count;
        ksi_text_printf(text, "%s%s", i > 0 ? "," : "", column == 0 ? "\n{" : "");
        ksi_json_print_string(text, table->columns[column]);
        ksi_text_printf(text, ":");
        const ksi_cell *cell = &table->cells[i];
        if (cell->text && !cell->is_number)
            ksi_json_print_string(text, cell->text);
        else
            ksi_text_printf(text, "%s", cell->text ? cell->text : "null");
        ksi_text_add(text, "}", column + 1 == table->column_count);
    }
    ksi_text_printf(text, "\n]\n");
}

ks_status ksi_table_finish(ksi_table *table, ks_format format, ksi_text *text)
{
    static void (*const printers[])(const ksi_table *, ksi_text *) = {
        [KS_FORMAT_TABLE] = print_aligned,
        [KS_FORMAT_JSON] = print_json,
        [KS_FORMAT_CSV] = print_csv,
        [KS_FORMAT_MARKDOWN] = print_markdown,
    };
    ks_status status = table->failed ? ksi_out_of_memory() : KS_OK;
    if ((size_t)format >= KSI_COUNT(printers))
        status = ksi_fail(KS_ERROR_ARGUMENT, "the format must be a table, JSON, CSV or Markdown");
    if (status == KS_OK)
        printers[format](table, text);

    for (size_t i = 0; i < table->cell_count; i++)
        free(table->cells[i].text);
    free(table->cells);
    *table = (ksi_table){.columns = table->columns, .column_count = table->column_count};
    return status;
}

ks_status ksi_table_to_string(ksi_table *table, ks_format format, char **string)
{
    ksi_text text = {0};
    KSI_TRY(ksi_table_finish(table, format, &text));
    return ksi_text_finish(&text, string);
}
