/* A table, printed for people or as CSV, Markdown or JSON. In each, users' text stays text. */
#pragma once

#include <kernelselect/results.h>

#include "base/text.h"

typedef struct ksi_cell {
    char *text; /* NULL for an empty cell */
    bool is_number;
} ksi_cell;

/* Set the first two, zero the rest, and add the cells row by row. Running out of memory is
 * remembered, so only ksi_table_finish() needs a check. */
typedef struct ksi_table {
    const char *const *columns;
    size_t column_count;

    ksi_cell *cells;
    size_t cell_count, cell_capacity;
    bool failed;
} ksi_table;

/* NULL leaves the cell empty. */
void ksi_table_text(ksi_table *table, const char *text);

/* Takes over `text`, and leaves it empty. */
void ksi_table_take(ksi_table *table, ksi_text *text);

/* A number that is not finite leaves the cell empty. */
void ksi_table_number(ksi_table *table, double value, int decimals);

/* As ksi_table_take(), for a number or a boolean that the caller has printed. */
void ksi_table_take_number(ksi_table *table, ksi_text *digits);

/* Appends the table to `text`, and frees its cells. In JSON it is an array of objects. */
ks_status ksi_table_finish(ksi_table *table, ks_format format, ksi_text *text);

/* As ksi_table_finish(), into a string of its own. */
ks_status ksi_table_to_string(ksi_table *table, ks_format format, char **string);
