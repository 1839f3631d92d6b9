/* What bench_gemm prints and writes. A ratio is cuBLASLt's time over ours. */
#pragma once

#include "gemm_race.h"

typedef struct row {
    const char *class, *origin;
    char *problem, *configs[PLANS];
    outcome outcome;
} row;

/* For each plan: apart and chained, against cuBLASLt's first choice and against its best. */
enum { RATIOS_OF_A_PLAN = 2 * SPACINGS };

/* Each row is printed and written at once, so that a run that is cut short loses nothing. */
typedef struct table {
    int plans; /* that each row has */
    FILE *csv; /* or NULL */
    size_t summed;
    double log_sums[PLANS * RATIOS_OF_A_PLAN], lowest[PLANS * RATIOS_OF_A_PLAN];
} table;

/* `csv_path` may be NULL. */
table table_begin(int plans, const char *csv_path);
void table_add(table *, const row *);
void table_end(table *);
