#include "gemm_table.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/status.h"

typedef struct column {
    const char *title;
    spacing spaced;
    int plan;
    bool against_best;
} column;

static const column columns[] = {
    {"apart", APART, CHOSEN, false},     {"to best", APART, CHOSEN, true},
    {"chained", CHAINED, CHOSEN, false}, {"to best", CHAINED, CHOSEN, true},
    {"tuned", APART, TUNED, false},      {"to best", APART, TUNED, true},
    {"chained", CHAINED, TUNED, false},  {"to best", CHAINED, TUNED, true},
};

static double ratio(const row *r, const column *c)
{
    const timing *times = &r->outcome.times[c->spaced];
    return (c->against_best ? times->best_us : times->first_us) / times->us[c->plan];
}

static int by_first_ratio(const void *a, const void *b)
{
    return (ratio(a, columns) > ratio(b, columns)) - (ratio(a, columns) < ratio(b, columns));
}

/* The class "unaligned" is left out, since cuBLASLt is several times slower there. */
static void print_summary(const row *rows, size_t count, size_t shown, int width)
{
    double logs[KSI_COUNT(columns)] = {0}, lowest[KSI_COUNT(columns)];
    size_t counted = 0;
    for (const row *r = rows; r < rows + count; r++) {
        if (strcmp(r->class, "unaligned") == 0)
            continue;
        for (size_t i = 0; i < shown; i++) {
            logs[i] += log(ratio(r, &columns[i]));
            lowest[i] = fmin(counted ? lowest[i] : INFINITY, ratio(r, &columns[i]));
        }
        counted++;
    }
    if (counted == 0)
        return;
    printf("%-10zu %-*s %9s", counted, width, "geometric mean", "");
    for (size_t i = 0; i < shown; i++)
        printf(" %7.3f", exp(logs[i] / (double)counted));
    printf("\n%-10s %-*s %9s", "", width, "lowest", "");
    for (size_t i = 0; i < shown; i++)
        printf(" %7.3f", lowest[i]);
    printf("\n");
}

void print_table(row *rows, size_t count)
{
    qsort(rows, count, sizeof *rows, by_first_ratio);
    size_t shown = KSI_COUNT(columns) / (rows[0].configs[TUNED] ? 1 : PLANS);
    int width = 0;
    for (const row *r = rows; r < rows + count; r++)
        width = (int)ksi_max(width, (int64_t)strlen(r->problem));

    printf("A ratio is cuBLASLt's time over ours: of its first choice, or of its best of %d.\n",
           PEER_CHOICES);
    printf("%-10s %-*s %9s", "class", width, "problem", "apart us");
    for (size_t i = 0; i < shown; i++)
        printf(" %7s", columns[i].title);
    printf(" %9s  origin\n", "roofline");
    for (const row *r = rows; r < rows + count; r++) {
        const timing *times = r->outcome.times;
        printf("%-10s %-*s %9.2f", r->class, width, r->problem, times[APART].us[CHOSEN]);
        for (size_t i = 0; i < shown; i++)
            printf(" %7.3f", ratio(r, &columns[i]));
        printf(" %8.2fx  %s\n", times[CHAINED].us[CHOSEN] / r->outcome.roofline_us, r->origin);
    }
    print_summary(rows, count, shown, width);
}

void write_csv(const char *path, const row *rows, size_t count)
{
    FILE *file = fopen(path, "w");
    MUST(!file, path);
    fprintf(file, "class,problem,us,first_us,best_us,chained_us,chained_first_us,chained_best_us,"
                  "roofline_us,config,tuned_us,chained_tuned_us,tuned_config\n");
    for (const row *r = rows; r < rows + count; r++) {
        const timing *times = r->outcome.times;
        fprintf(file, "%s,\"%s\"", r->class, r->problem);
        for (const timing *t = times; t < times + SPACINGS; t++)
            fprintf(file, ",%.2f,%.2f,%.2f", t->us[CHOSEN], t->first_us, t->best_us);
        fprintf(file, ",%.2f,\"%s\"", r->outcome.roofline_us, r->configs[CHOSEN]);
        if (r->configs[TUNED])
            fprintf(file, ",%.2f,%.2f,\"%s\"\n", times[APART].us[TUNED], times[CHAINED].us[TUNED],
                    r->configs[TUNED]);
        else
            fprintf(file, ",,,\n");
    }
    MUST(fclose(file), path);
}
