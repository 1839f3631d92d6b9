/* Fits every cost model that trial logs have times for, rewrites its constants, and scores it.
 *
 *     refit LIB-FOLDER LOG...
 *
 * It calls the library's own models, and changes their constants in memory as it goes. */
#include <math.h>

#include "base/numbers.h"
#include "base/ranking.h"
#include "fitting.h"

enum { FOLDS = 5, FEW = 4 };

typedef struct scores {
    double *errors;      /* of each sample: the logarithm of the estimate's ratio to the time */
    double *first, *few; /* of each sweep: the best time over the favourite's, or the FEW best's */
    size_t samples, sweeps;
} scores;

static scores begin_scores(const dataset *data)
{
    return (scores){allocate(sample_count(data->sweeps, data->count), sizeof(double)),
                    allocate(data->count, sizeof(double)),
                    .few = allocate(data->count, sizeof(double))};
}

static void score(const sweep *s, scores *all)
{
    double *errors = all->errors + all->samples, times[FEW] = {0}, estimates[FEW] = {0};
    size_t ranked = 0;
    for (size_t i = 0; i < s->count; i++) {
        const sample *timed = &s->samples[i];
        double estimate =
            log(ksi_corrected_estimate_us(s->model, s->device, &s->shape, &timed->settings));
        KSI_RANK(times, estimates, ranked, FEW, timed->log_time, estimate);
        errors[i] = fabs(estimate - timed->log_time);
    }
    double best = times[0];
    for (size_t i = 1; i < ranked; i++)
        best = fmin(best, times[i]);
    all->first[all->sweeps] = exp(s->best_log_time - times[0]);
    all->few[all->sweeps++] = exp(s->best_log_time - best);
    all->samples += s->count;
}

static double geometric_mean(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += log(values[i]);
    return exp(sum / (double)count);
}

static void print_and_free(const char *label, scores *all)
{
    printf("  %-16s %11.1f%% %10.3f %12.3f %7.3f %10.3f\n", label,
           100 * expm1(ksi_quantile(all->errors, all->samples, 0.5)),
           geometric_mean(all->first, all->sweeps), ksi_quantile(all->first, all->sweeps, 0.1),
           ksi_quantile(all->first, all->sweeps, 0), geometric_mean(all->few, all->sweeps));
    free(all->errors);
    free(all->first);
    free(all->few);
}

static void score_on_all(const char *label, const dataset *data)
{
    scores all = begin_scores(data);
    for (size_t i = 0; i < data->count; i++)
        score(&data->sweeps[i], &all);
    print_and_free(label, &all);
}

static void fit_model(const ksi_cost_model *model, const sweep *sweeps, size_t count,
                      constants *fitted)
{
    fit_constants(sweeps, count, fitted);
    round_constants(fitted);
    if (model->correction)
        train_network(sweeps, count, model->correction->network);
}

/* Each sweep is scored by a fit that saw none of its sizes. Leaves the constants as they were. */
static void cross_validate(const dataset *data, constants *fitted)
{
    double start[MOST_CONSTANTS];
    memcpy(start, fitted->values, fitted->count * sizeof *start);
    sweep *training = allocate(data->count, sizeof *training);
    scores held_out = begin_scores(data);
    for (uint64_t fold = 0; fold < FOLDS; fold++) {
        size_t count = 0;
        for (size_t i = 0; i < data->count; i++)
            if (data->sweeps[i].size_hash % FOLDS != fold)
                training[count++] = data->sweeps[i];
        fit_model(data->model, training, count, fitted);
        for (size_t i = 0; i < data->count; i++)
            if (data->sweeps[i].size_hash % FOLDS == fold)
                score(&data->sweeps[i], &held_out);
        memcpy(fitted->values, start, fitted->count * sizeof *start);
    }
    print_and_free("cross-validated", &held_out);
    free(training);
}

static void refit(const char *lib, const dataset *data)
{
    constants fitted;
    read_constants(lib, data->model, &fitted);
    printf("%s: %zu constants, %zu times in %zu sweeps\n", data->model->constants_file,
           fitted.count, sample_count(data->sweeps, data->count), data->count);
    printf("  %-16s %12s %10s %12s %7s %10s\n", "", "median error", "favourite", "worst tenth",
           "lowest", "best of 4");
    score_on_all("before", data);
    cross_validate(data, &fitted);
    fit_model(data->model, data->sweeps, data->count, &fitted);
    score_on_all("fitted to all", data);
    write_constants(lib, data, &fitted);
    if (data->model->correction)
        write_network(lib, data->model->correction);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        DIE("usage: refit LIB-FOLDER LOG...");
    static datasets all;
    for (int i = 2; i < argc; i++)
        read_trial_log(argv[i], &all);
    if (all.count == 0)
        DIE("the logs have no times of configurations that are legal today");
    for (size_t i = 0; i < all.count; i++)
        refit(argv[1], &all.items[i]);
    return 0;
}
