#include "gemm_table.h"

#include <math.h>
#include <string.h>

enum { PROBLEM_WIDTH = 58 };

static int column_count(const table *t)
{
    return t->plans * RATIOS_OF_A_PLAN;
}

static double ratio(const row *r, int column)
{
    const timing *times = &r->outcome.times[column / 2 % SPACINGS];
    return (column % 2 ? times->best_us : times->first_us) / times->us[column / RATIOS_OF_A_PLAN];
}

table table_begin(int plans, const char *csv_path)
{
    static const char *const titles[PLANS] = {"apart", "tuned", "with Lt"};
    printf("A ratio is cuBLASLt's time over ours: of its first choice, or of its best of %d.\n",
           PEER_CHOICES);
    printf("%-10s %-*s %9s", "class", PROBLEM_WIDTH, "problem", "apart us");
    for (int i = 0; i < plans && i < PLANS; i++)
        printf(" %7s to best chained to best", titles[i]);
    printf(" %9s  origin\n", "roofline");

    table t = {.plans = plans};
    if (csv_path) {
        t.csv = fopen(csv_path, "w");
        MUST(!t.csv, csv_path);
        fputs("class,problem,us,first_us,best_us,chained_us,chained_first_us,chained_best_us,"
              "roofline_us,config,tuned_us,chained_tuned_us,tuned_config,"
              "with_lt_us,chained_with_lt_us,with_lt_config\n",
              t.csv);
    }
    return t;
}

static void print_row(const table *t, const row *r)
{
    const timing *times = r->outcome.times;
    printf("%-10s %-*s %9.2f", r->class, PROBLEM_WIDTH, r->problem, times[APART].us[CHOSEN]);
    for (int i = 0; i < column_count(t); i++)
        printf(" %7.3f", ratio(r, i));
    printf(" %8.2fx  %s\n", times[CHAINED].us[CHOSEN] / r->outcome.roofline_us, r->origin);
    fflush(stdout);
}

static void write_row(FILE *csv, const row *r)
{
    const timing *times = r->outcome.times;
    fprintf(csv, "%s,\"%s\"", r->class, r->problem);
    for (const timing *t = times; t < times + SPACINGS; t++)
        fprintf(csv, ",%.2f,%.2f,%.2f", t->us[CHOSEN], t->first_us, t->best_us);
    fprintf(csv, ",%.2f,\"%s\"", r->outcome.roofline_us, r->configs[CHOSEN]);
    for (int i = TUNED; i < PLANS; i++) {
        if (r->configs[i])
            fprintf(csv, ",%.2f,%.2f,\"%s\"", times[APART].us[i], times[CHAINED].us[i],
                    r->configs[i]);
        else
            fputs(",,,", csv);
    }
    fputc('\n', csv);
    MUST(fflush(csv), "cannot write the CSV file");
}

/* The summary leaves out the class "unaligned", since cuBLASLt is several times slower there. */
void table_add(table *t, const row *r)
{
    print_row(t, r);
    if (t->csv)
        write_row(t->csv, r);
    if (strcmp(r->class, "unaligned") == 0)
        return;
    for (int i = 0; i < column_count(t); i++) {
        t->log_sums[i] += log(ratio(r, i));
        t->lowest[i] = fmin(t->summed ? t->lowest[i] : INFINITY, ratio(r, i));
    }
    t->summed++;
}

void table_end(table *t)
{
    if (t->csv)
        MUST(fclose(t->csv), "cannot write the CSV file");
    if (t->summed == 0)
        return;
    printf("%-10zu %-*s %9s", t->summed, PROBLEM_WIDTH, "geometric mean", "");
    for (int i = 0; i < column_count(t); i++)
        printf(" %7.3f", exp(t->log_sums[i] / (double)t->summed));
    printf("\n%-10s %-*s %9s", "", PROBLEM_WIDTH, "lowest", "");
    for (int i = 0; i < column_count(t); i++)
        printf(" %7.3f", t->lowest[i]);
    printf("\n");
}
