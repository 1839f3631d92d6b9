/* A finished run, read back, and the columns that summaries and comparisons share. */
#pragma once

#include "base/table.h"
#include "study/folder.h"
#include "study/statistics.h"

/* What is known of a decision. Any may be NaN. */
typedef enum ksi_figure {
    KSI_TIME,
    KSI_DEFAULT_TIME,
    KSI_OPTIMUM_TIME,
    KSI_BENCHMARKS,
    KSI_FAILURES,
    KSI_PROFILES, /* this and the next two: the search's, over the number of its problems */
    KSI_COMPILES,
    KSI_SECONDS,
    KSI_FIRST_BOTTLENECK, /* the number of profiles of each class */
    KSI_FIGURE_COUNT = KSI_FIRST_BOTTLENECK + KSI_BOTTLENECK_COUNT,
} ksi_figure;

/* The problems of one set and class, or of all its classes. */
typedef struct ksi_group {
    const char *set, *class_name;
    size_t *problems;
    size_t count;
} ksi_group;

typedef struct ksi_study {
    ksi_folder folder;
    double *figures; /* by round, strategy, problem and figure */
    ksi_group *groups;
    size_t group_count, group_capacity;
} ksi_study;

/* Close it also on failure. */
ks_status ksi_study_open(const char *path, ksi_study *study);
void ksi_study_close(ksi_study *study);

/* One figure of one strategy on one budget, for every problem and seed. */
typedef struct ksi_series {
    const ksi_study *study;
    size_t budget, strategy;
    ksi_figure figure;
} ksi_series;

/* `group` is of the study of `above`. Problems are paired by name and set, seeds by position. */
ks_status ksi_series_ratio(ksi_series above, ksi_series below, const ksi_group *group,
                           bool with_interval, ksi_estimate *estimate);

/* Each of the three calls adds the cells of these columns, for a series of times. */
#define KSI_KEY_COLUMNS "budget", "set", "class", "strategy"
#define KSI_SCORE_COLUMNS "loss_percent", "vs_default", "vs_random"
#define KSI_SPENDING_COLUMNS                                                                       \
    "benchmarks", "profiles", "compiles", "seconds", "failures", "unmeasured", "bottlenecks"

void ksi_add_key(ksi_table *table, ksi_series times, const ksi_group *group);

/* With `with_interval`, two more cells hold the interval of vs_random. */
ks_status ksi_add_scores(ksi_table *table, ksi_series times, const ksi_group *group,
                         bool with_interval);
void ksi_add_spending(ksi_table *table, ksi_series times, const ksi_group *group);

static inline bool ksi_is_for_people(ks_format format)
{
    return format == KS_FORMAT_TABLE || format == KS_FORMAT_MARKDOWN;
}
