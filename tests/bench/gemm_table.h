/* What bench_gemm prints and writes. A ratio is cuBLASLt's time over ours. */
#pragma once

#include "gemm_race.h"

typedef struct row {
    const char *class, *origin;
    char *problem, *configs[PLANS]; /* configs[TUNED] is NULL if nothing was tuned */
    outcome outcome;
} row;

/* Sorts the rows, with the lowest ratio first. */
void print_table(row *rows, size_t count);
void write_csv(const char *path, const row *rows, size_t count);
