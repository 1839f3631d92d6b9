/* A sample is one replay of a graph that holds its own events, so the host is never in the way:
 *
 *     empty L2, lead-in launches, start event, timed launches, stop event
 *
 * The launches rotate over the fixture's sets. Emptying L2 keeps a short graph as cold as a long
 * one, and the lead-in brings the code back and fills L2 with writes, as in a steady stream.
 *
 * A plain kernel, the separator, may follow each of the last launches, which then cannot overlap
 * the next. What it would take alone is subtracted, like the cost of the events. The launches
 * before those form one unbroken chain, because only a long chain shows whether blocks that start
 * early end up crowded onto a few SMs. */
#include "signals/gpu_timing.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

/* Each launch in a graph costs the host some microseconds to record. */
typedef struct pace {
    double sample_us;
    int64_t most_launches;
} pace;

static const pace sweep_pace = {250, 64}, race_pace = {1000, 224};

enum { TIMED_PER_LEAD_IN = 8, RACE_ROUNDS_PER_SAMPLE = 3 };

/* Under load a GPU reaches its power limit and lowers its clock within tens of milliseconds. */
static const double settle_seconds_per_sample = 0.01, race_seconds_per_sample = 0.05;

typedef struct timer {
    ksi_harness *harness;
    const ksi_fixture *fixture;
    const ksi_candidate *candidate; /* NULL times the separator */
    double apart_share;
    size_t launches, separators;
    ksi_graph *graph;
} timer;

static ks_status enqueue_launch(const timer *self, size_t turn)
{
    if (!self->candidate)
        return ksi_harness_separate(self->harness);
    return ksi_fixture_launch(self->fixture, self->candidate, turn);
}

static ks_status enqueue_sample(void *user)
{
    const timer *self = user;
    const ksi_harness *harness = self->harness;
    size_t lead_in = self->launches > 1 ? self->launches / TIMED_PER_LEAD_IN + 1 : 0;
    KSI_TRY(ksi_harness_empty_cache(harness));
    for (size_t turn = 0; turn < lead_in + self->launches; turn++) {
        if (turn == lead_in)
            KSI_TRY(ksi_stream_mark(harness->stream, harness->stopwatch.start));
        KSI_TRY(enqueue_launch(self, turn));
        if (turn >= lead_in + self->launches - self->separators)
            KSI_TRY(ksi_harness_separate(harness));
    }
    return ksi_stream_mark(harness->stream, harness->stopwatch.stop);
}

static ks_status record(timer *self, size_t launches)
{
    ksi_graph_destroy(self->graph);
    self->graph = NULL;
    /* An even number, so that every candidate has the same share of separators. One launch alone
     * is so long that they make no difference. */
    self->launches = launches > 1 ? launches + launches % 2 : launches;
    self->separators = (size_t)(self->apart_share * (double)self->launches);
    return ksi_graph_record(self->harness->stream, enqueue_sample, self, &self->graph);
}

static ks_status take_sample(const timer *self, double *launch_us)
{
    const ksi_harness *harness = self->harness;
    double elapsed;
    KSI_TRY(ksi_graph_launch(self->graph, harness->stream));
    KSI_TRY(ksi_stream_wait(harness->stream));
    KSI_TRY(ksi_stopwatch_read(&harness->stopwatch, &elapsed));
    double overhead =
        harness->stopwatch_overhead_us + (double)self->separators * harness->separator_us;
    *launch_us =
        fmax(elapsed - overhead, elapsed / (self->separators ? 4 : 2)) / (double)self->launches;
    return KS_OK;
}

static ks_status time_separators(ksi_harness *harness, size_t launches, double *total_us)
{
    timer alone = {.harness = harness};
    double samples[5];
    ks_status status = record(&alone, launches);
    for (size_t i = 0; status == KS_OK && i < KSI_COUNT(samples); i++)
        status = take_sample(&alone, &samples[i]);
    ksi_graph_destroy(alone.graph);
    if (status == KS_OK)
        *total_us = ksi_quantile(samples, KSI_COUNT(samples), 0.5) * (double)launches;
    return status;
}

/* The events themselves take microseconds, which would make short samples look slow. */
static ks_status calibrate(ksi_harness *harness)
{
    enum { FEW = 4, MANY = 36 };
    if (harness->stopwatch_overhead_us > 0)
        return KS_OK;
    double few_us, many_us;
    KSI_TRY(time_separators(harness, FEW, &few_us));
    KSI_TRY(time_separators(harness, MANY, &many_us));
    harness->separator_us = fmax((many_us - few_us) / (MANY - FEW), 0);
    harness->stopwatch_overhead_us = fmax(few_us - FEW * harness->separator_us, 1e-3);
    ksi_log(KS_LOG_DEBUG, "a separator takes %.0f ns, and a pair of events %.0f ns",
            1e3 * harness->separator_us, 1e3 * harness->stopwatch_overhead_us);
    return KS_OK;
}

static size_t launches_for(const pace *wanted, double launch_us)
{
    return (size_t)fmin(ceil(wanted->sample_us / fmax(launch_us, 1)),
                        (double)wanted->most_launches);
}

/* Records the graph and takes a first sample. The check's one launch is a rough guide to how many
 * are needed, so the graph is recorded again if it turns out much too short. */
static ks_status start_timer(timer *self, const pace *wanted, double *first_us)
{
    KSI_TRY(record(self, launches_for(wanted, self->candidate->rough_us)));
    KSI_TRY(take_sample(self, first_us));
    size_t launches = launches_for(wanted, *first_us);
    if (launches <= 3 * self->launches)
        return KS_OK;
    KSI_TRY(record(self, launches));
    return take_sample(self, first_us);
}

/* One slow sample may be a disturbance, so giving up after it needs a wider margin. */
static bool is_hopeless(const double *samples, size_t count, double give_up_us)
{
    for (size_t i = 0; i < count; i++)
        if (samples[i] <= give_up_us * (count == 1 ? 1.5 : 1))
            return false;
    return true;
}

static ks_status sample_alone(timer *self, double *samples, size_t most, double give_up_us)
{
    KSI_TRY(start_timer(self, &sweep_pace, &samples[0]));
    size_t count = 1;
    for (; count < most && !is_hopeless(samples, count, give_up_us); count++)
        KSI_TRY(take_sample(self, &samples[count]));
    ksi_trial_set_time(self->candidate->trial, samples, count);
    return KS_OK;
}

ks_status ksi_time_alone(ksi_harness *harness, const ksi_timing *timing, const ksi_fixture *fixture,
                         ksi_candidate *candidate, size_t samples, double give_up_us)
{
    KSI_TRY(calibrate(harness));
    double *times = calloc(samples, sizeof *times);
    if (!times)
        return ksi_out_of_memory();
    timer alone = {harness, fixture, candidate, .apart_share = timing->apart_share};
    ks_status status =
        ksi_blame_run(candidate->trial, sample_alone(&alone, times, samples, give_up_us));
    ksi_graph_destroy(alone.graph);
    free(times);
    if (candidate->trial->outcome == KS_OUTCOME_OK)
        candidate->rough_us = candidate->trial->time_us;
    return status;
}

/* The others cannot be timed without the GPU, so here a fault is an error too. */
static ks_status blame_racer(const timer *racer, ks_status status)
{
    KSI_TRY(ksi_blame_run(racer->candidate->trial, status));
    return status == KS_ERROR_DEVICE_LOST ? status : KS_OK;
}

/* Each goes first in its turn. `samples` has a row of `stride` for each racer. */
static ks_status run_round(const timer *racers, size_t count, size_t round, double *samples,
                           size_t stride)
{
    for (size_t turn = 0; turn < count; turn++) {
        size_t i = (round + turn) % count;
        if (racers[i].candidate->trial->outcome == KS_OUTCOME_OK)
            KSI_TRY(blame_racer(&racers[i], take_sample(&racers[i], &samples[i * stride + round])));
    }
    return KS_OK;
}

static ks_status run_race(timer *racers, size_t count, size_t fewest_rounds, double *samples)
{
    size_t most_rounds = RACE_ROUNDS_PER_SAMPLE * fewest_rounds;
    for (size_t i = 0; i < count; i++)
        KSI_TRY(blame_racer(&racers[i], start_timer(&racers[i], &race_pace, samples)));

    double settled = ksi_now() + settle_seconds_per_sample * fmin((double)fewest_rounds, 100);
    while (ksi_now() < settled)
        KSI_TRY(run_round(racers, count, 0, samples, most_rounds));

    double enough = ksi_now() + race_seconds_per_sample * (double)fewest_rounds;
    size_t rounds = 0;
    for (; rounds < fewest_rounds || (rounds < most_rounds && ksi_now() < enough); rounds++)
        KSI_TRY(run_round(racers, count, rounds, samples, most_rounds));

    for (size_t i = 0; i < count; i++)
        ksi_trial_set_time(racers[i].candidate->trial, &samples[i * most_rounds], rounds);
    return KS_OK;
}

ks_status ksi_time_interleaved(ksi_harness *harness, const ksi_timing *timing,
                               const ksi_fixture *fixture, ksi_candidate *candidates, size_t count,
                               size_t samples)
{
    KSI_TRY(calibrate(harness));
    timer *racers = calloc(count, sizeof *racers);
    double *times = calloc(count, RACE_ROUNDS_PER_SAMPLE * samples * sizeof *times);
    for (size_t i = 0; racers && i < count; i++)
        racers[i] = (timer){harness, fixture, &candidates[i], .apart_share = timing->apart_share};
    ks_status status =
        racers && times ? run_race(racers, count, samples, times) : ksi_out_of_memory();
    for (size_t i = 0; racers && i < count; i++)
        ksi_graph_destroy(racers[i].graph);
    free(racers);
    free(times);
    return status;
}
