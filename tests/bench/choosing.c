/* Scores choosing without tuning, on exhaustive trial logs of a built-in family. Needs no GPU.
 *
 *     bench_choosing RESULTS LOG...
 *
 * Each logged problem is chosen for with its own record left out of the results. The score is the
 * log's best time over that of the choice. */
#include <math.h>

#include "interchange/load_recording.h"
#include "model/config.h"
#include "model/problem.h"
#include "results/results.h"
#include "runtime.h"
#include "runtime/choose.h"

enum { CHOSEN, NEAREST, MODEL, WAYS };
static const char *const ways[WAYS] = {"chosen", "nearest", "model"};

static struct {
    double sum, worst;
    int count;
} totals[WAYS];

/* With `problem` NULL, none at all. */
static ksi_record_index *records_without(const ksi_record_index *all, const ks_family *family,
                                         const ks_problem *problem)
{
    ks_results *rest;
    ksi_record_index *records;
    MUST(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .without_shipped = true},
                         &rest));
    for (size_t i = 0; problem && i < ksi_index_count(all); i++)
        if (!ksi_problem_equal(&ksi_index_at(all, i)->problem, problem))
            MUST(ksi_results_add(rest, ksi_index_at(all, i)));
    MUST(ksi_results_index(rest, family, NULL, &records));
    ks_results_release(rest);
    return records;
}

/* NaN if the log has no time for the choice. */
static double time_of_choice(const ksi_recording *log, const ksi_lookup *times,
                             const ksi_record_index *all, const ks_problem *problem, int way)
{
    ksi_family_ops without_model = *log->family->ops;
    without_model.estimate_us = NULL;
    ks_family plain = *log->family;
    plain.ops = &without_model;
    ks_problem posed = *problem;
    ksi_record_index *records = records_without(all, log->family, way == MODEL ? NULL : problem);
    if (way == NEAREST)
        posed.family = &plain;

    ksi_decision decision;
    MUST(ksi_choose(records, log->device, &posed, SIZE_MAX, &decision));
    ksi_index_release(records);
    decision.config.family = log->family;
    return ks_trial_time_us(ksi_lookup_find(times, &decision.config, KSI_PHASE_SEARCH));
}

static void score(const ksi_recording *log, const ksi_record_index *all, const ks_problem *problem)
{
    ksi_lookup times;
    MUST(ksi_lookup_fill(log, problem, &times));
    double best = INFINITY;
    for (size_t i = 0; i < times.space->count; i++)
        best = fmin(best, times.timed[i]->time_us);

    for (int way = 0; way < WAYS; way++) {
        double fraction = best / time_of_choice(log, &times, all, problem, way);
        printf("%8.3f", fraction);
        if (isnan(fraction))
            continue;
        totals[way].worst = totals[way].count++ ? fmin(totals[way].worst, fraction) : fraction;
        totals[way].sum += fraction;
    }
    char *text;
    MUST(ks_problem_text(problem, &text));
    printf("  %s\n", text);
    ks_text_release(text);
    ksi_lookup_clear(&times);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: %s RESULTS LOG...\n", argv[0]);
        return 2;
    }
    ks_results *results;
    MUST(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .without_shipped = true},
                         &results));
    MUST(ks_results_merge(results, argv[1]));
    printf("%8s%8s%8s\n", ways[CHOSEN], ways[NEAREST], ways[MODEL]);
    for (int i = 2; i < argc; i++) {
        ksi_recording *log;
        ksi_record_index *all;
        MUST(ksi_recording_load(argv[i], &log));
        MUST(ksi_results_index(results, log->family, NULL, &all));
        for (size_t j = 0; j < log->problem_count; j++)
            score(log, all, &log->problems[j]);
        ksi_index_release(all);
        ksi_recording_release(log);
    }
    for (int way = 0; way < WAYS; way++)
        printf("%s: mean %.3f, worst %.3f, over %d problems\n", ways[way],
               totals[way].sum / totals[way].count, totals[way].worst, totals[way].count);
    ks_results_release(results);
    return 0;
}
