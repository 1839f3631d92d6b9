/* The energy counter moves in steps, so power is taken from one step to a later one, while the GPU
 * runs the candidate without a pause. */
#include "signals/gpu_energy.h"

#include <math.h>
#include <unistd.h>

#include "base/numbers.h"

enum { POLL_MICROSECONDS = 500, MOST_LAUNCHES = 512 };
static const double graph_us = 5000;
static const double settle_seconds = 0.2, window_seconds = 0.75, patience_seconds = 4;

/* Replays are enqueued by the clock, so that the GPU never idles: this far ahead of time, and a
 * little faster than the GPU finishes them. */
static const double lead_seconds = 0.05, feed_rate = 1.1;

typedef struct loop {
    const ksi_harness *harness;
    const ksi_fixture *fixture;
    const ksi_candidate *candidate;
    const ksi_meter *meter;
    ksi_graph *graph;
    size_t launches, replays; /* launches in the graph, and its replays so far */
    double replay_seconds, started;
} loop;

typedef struct reading {
    double seconds, joules;
} reading;

static ks_status enqueue_launches(void *user)
{
    const loop *self = user;
    for (size_t turn = 0; turn < self->launches; turn++)
        KSI_TRY(ksi_fixture_launch(self->fixture, self->candidate, turn));
    return KS_OK;
}

static ks_status begin_replays(loop *self)
{
    self->replays = 0;
    self->started = ksi_now();
    return ksi_stream_mark(self->harness->stream, self->harness->stopwatch.start);
}

static ks_status replay(loop *self)
{
    self->replays++;
    return ksi_graph_launch(self->graph, self->harness->stream);
}

static ks_status end_replays(loop *self)
{
    const ksi_harness *harness = self->harness;
    double elapsed_us;
    KSI_TRY(ksi_stream_mark(harness->stream, harness->stopwatch.stop));
    KSI_TRY(ksi_stream_wait(harness->stream));
    KSI_TRY(ksi_stopwatch_read(&harness->stopwatch, &elapsed_us));
    self->replay_seconds = 1e-6 * elapsed_us / (double)self->replays;
    return KS_OK;
}

static ks_status prepare_loop(loop *self)
{
    double wanted = fmin(ceil(graph_us / self->candidate->rough_us), MOST_LAUNCHES);
    self->launches =
        (size_t)ksi_round_up((int64_t)wanted, (int64_t)ksi_fixture_set_count(self->fixture));
    KSI_TRY(ksi_graph_record(self->harness->stream, enqueue_launches, self, &self->graph));
    KSI_TRY(replay(self)); /* to warm up */
    KSI_TRY(begin_replays(self));
    KSI_TRY(replay(self));
    return end_replays(self);
}

/* Keeps the GPU busy until the counter's first step after `earliest`. */
static ks_status await_step(loop *self, double earliest, reading *step)
{
    for (double before = NAN;; before = step->joules) {
        double due = feed_rate * (ksi_now() - self->started) + lead_seconds;
        while ((double)self->replays * self->replay_seconds < due)
            KSI_TRY(replay(self));
        usleep(POLL_MICROSECONDS);
        KSI_TRY(ksi_meter_joules(self->meter, &step->joules));
        step->seconds = ksi_now();
        if (step->seconds >= earliest && step->joules > before)
            return KS_OK;
        if (step->seconds > earliest + patience_seconds)
            return ksi_fail(KS_ERROR_UNAVAILABLE, "the GPU's energy counter does not move");
    }
}

static ks_status run_loop(loop *self)
{
    reading first, last;
    KSI_TRY(prepare_loop(self));
    KSI_TRY(begin_replays(self));
    KSI_TRY(await_step(self, self->started + settle_seconds, &first));
    KSI_TRY(await_step(self, first.seconds + window_seconds, &last));
    ksi_gauges gauges = ksi_meter_gauges(self->meter);
    KSI_TRY(end_replays(self));

    double watts = (last.joules - first.joules) / (last.seconds - first.seconds);
    const ksi_signal signals[] = {
        {"energy_j", watts * self->replay_seconds / (double)self->launches},
        {"power_w", watts},
        {"temperature_c", gauges.temperature_c},
        {"sm_clock_mhz", gauges.sm_clock_mhz},
        {"memory_clock_mhz", gauges.memory_clock_mhz},
    };
    for (size_t i = 0; i < KSI_COUNT(signals); i++)
        if (isfinite(signals[i].value))
            KSI_TRY(ks_trial_set_signal(self->candidate->trial, signals[i].name, signals[i].value));
    return KS_OK;
}

ks_status ksi_measure_energy(const ksi_harness *harness, const ksi_fixture *fixture,
                             const ksi_candidate *candidate, const ksi_meter *meter)
{
    loop self = {.harness = harness, .fixture = fixture, .candidate = candidate, .meter = meter};
    ks_status status = ksi_blame_run(candidate->trial, run_loop(&self));
    ksi_graph_destroy(self.graph);
    return status;
}
