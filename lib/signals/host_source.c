/* Measures by calling a family's host function. */
#include <math.h>
#include <stdlib.h>

#include "signals/source.h"

/* A candidate is dropped once this many samples were all slower than `give_up_us`. The first call
 * often pays for cold caches, so one is not enough. */
enum { FEWEST_SAMPLES = 2 };

typedef struct host_source {
    ksi_source source;
    size_t samples;
} host_source;

static ks_status take_sample(ks_trial *trial, double *time_us)
{
    const ks_family *family = trial->problem.family;
    *time_us = NAN;
    ks_outcome outcome = family->measure(family->measure_user, trial, time_us);
    if ((unsigned)outcome > KS_OUTCOME_TIMED_OUT)
        return ksi_fail(KS_ERROR_ARGUMENT, "the host function of %s gave %d, which is no outcome",
                        family->name, (int)outcome);
    if (outcome != KS_OUTCOME_OK)
        return ksi_trial_fail(trial, outcome, "reported by the host function");
    return ksi_trial_vet_time(trial, *time_us);
}

static ks_status sample_alone(ks_trial *trial, double *samples, size_t most, double give_up_us,
                              const ksi_watch *watch)
{
    if (watch)
        KSI_TRY(watch->before(watch->user, trial));
    size_t count = 0;
    double fastest = INFINITY;
    while (count < most && trial->outcome == KS_OUTCOME_OK &&
           (count < FEWEST_SAMPLES || fastest <= give_up_us)) {
        KSI_TRY(take_sample(trial, &samples[count]));
        fastest = fmin(fastest, samples[count++]);
    }
    ksi_trial_set_time(trial, samples, count);
    return watch ? watch->after(watch->user, trial) : KS_OK;
}

static ks_status benchmark(ksi_source *source, ks_trial *trial, double give_up_us,
                           const ksi_watch *watch)
{
    size_t most = ((host_source *)source)->samples;
    double *samples = calloc(most, sizeof *samples);
    if (!samples)
        return ksi_out_of_memory();
    ks_status status = sample_alone(trial, samples, most, give_up_us, watch);
    free(samples);
    return status;
}

static ks_status interleave(ks_trial *const *trials, size_t count, double *samples, size_t rounds,
                            const ksi_watch *watch)
{
    /* Observers need a stretch in which one candidate runs alone. It is the warm-up too. */
    for (size_t i = 0; i < count; i++)
        KSI_TRY(sample_alone(trials[i], samples, rounds, INFINITY, watch));

    for (size_t round = 0; round < rounds; round++) {
        for (size_t turn = 0; turn < count; turn++) {
            size_t i = (round + turn) % count;
            if (trials[i]->outcome == KS_OUTCOME_OK)
                KSI_TRY(take_sample(trials[i], &samples[i * rounds + round]));
        }
    }
    for (size_t i = 0; i < count; i++)
        ksi_trial_set_time(trials[i], &samples[i * rounds], rounds);
    return KS_OK;
}

static ks_status race(ksi_source *source, ks_trial *const *trials, size_t count,
                      const ksi_watch *watch)
{
    if (count == 0)
        return KS_OK;
    size_t rounds = ((host_source *)source)->samples;
    double *samples = calloc(rounds, count * sizeof *samples);
    if (!samples)
        return ksi_out_of_memory();
    ks_status status = interleave(trials, count, samples, rounds, watch);
    free(samples);
    return status;
}

static void destroy(ksi_source *source)
{
    free(source);
}

static const ksi_source_ops ops = {.benchmark = benchmark, .race = race, .destroy = destroy};

ks_status ksi_host_source_create(const ks_family *family, const ks_device *device,
                                 const ks_collector_options *options, ksi_source **source)
{
    (void)family, (void)device;
    host_source *host = malloc(sizeof *host);
    if (!host)
        return ksi_out_of_memory();
    *host = (host_source){
        .source = {.ops = &ops, .method.name = "host", .batch = 1},
        .samples = (size_t)options->samples,
    };
    *source = &host->source;
    return KS_OK;
}
