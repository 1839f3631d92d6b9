#include "search/measure.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "search/budget.h"
#include "signals/bottleneck.h"

/* Clocks move a time by several percent, so only what is slower by much more is dropped early. */
static const double clearly_slower = 1.25;

/* A few spilled registers stay in L1, and may be worth it for a better tile. More are not. */
static const double tolerated_spill_bytes = 256;

enum {
    GUESSES_PER_BINARY = 8, /* many candidates differ only in their arguments */
    BLIND_BATCHES = 4,      /* a long queue keeps the cores busy while the slowest compile ends */
};

static ks_status compile(ks_run *run, ks_trial *const *trials, size_t count, int64_t most,
                         double deadline, size_t *done)
{
    ksi_search *search = &run->turn.task->search;
    const ksi_compile_limits limits = {
        .deadline = deadline,
        .most = ksi_min(most, search->compiles_left),
        .on_idle_threads = !run->strategy->blind, /* or wrong guesses would hold up proposals */
        .cancelled = &run->cancelled,
    };
    int64_t compiles = 0;
    ks_status status =
        ksi_collector_compile(run->collector, trials, count, &limits, done, &compiles);
    run->info.compiles += compiles;
    if (search->compiles_left != INT64_MAX)
        search->compiles_left -= compiles;
    return status;
}

/* Starts to compile the pending trial and the strategy's guesses, and waits for none of them. */
static ks_status start_with_guesses(ks_run *run, size_t *indexes, ks_trial **trials, size_t most,
                                    int64_t binaries)
{
    const ksi_task *task = run->turn.task;
    size_t guesses = 0, count = 1;
    if (task->default_index != KSI_ABSENT && !ksi_attempt_at(&task->search, task->default_index))
        indexes[guesses++] = task->default_index;
    guesses +=
        run->strategy->foresee(&task->search, run->turn.state, indexes + guesses, most - guesses);

    trials[0] = run->turn.pending;
    for (size_t i = 0; i < guesses; i++) {
        ks_config config = ksi_space_at(task->search.space, indexes[i]);
        if (indexes[i] != run->turn.pending_index &&
            !ksi_lookup_find(&run->turn.logged, &config, KSI_PHASE_SEARCH))
            KSI_TRY(ksi_trial_create(&task->problem, &config, &trials[count++]));
    }
    size_t done;
    return compile(run, trials, count, binaries, 0, &done);
}

static ks_status compile_ahead(ks_run *run, int64_t binaries)
{
    const ksi_search *search = &run->turn.task->search;
    int64_t wanted = GUESSES_PER_BINARY * binaries;
    if (run->strategy->blind)
        wanted = ksi_min(wanted, search->benchmarks_left - 1);
    size_t most = (size_t)ksi_max(wanted, 1);

    size_t *indexes = calloc(most, sizeof *indexes);
    ks_trial **trials = calloc(most + 1, sizeof(ks_trial *));
    ks_status status = indexes && trials ? start_with_guesses(run, indexes, trials, most, binaries)
                                         : ksi_out_of_memory();
    for (size_t i = 1; trials && i <= most; i++)
        ks_trial_release(trials[i]);
    free(trials);
    free(indexes);
    return status;
}

static ks_status compile_pending(ks_run *run, size_t *done)
{
    const ksi_strategy *strategy = run->strategy;
    ks_trial *const *pending = &run->turn.pending;
    int64_t binaries = run->collector->source ? (int64_t)run->collector->source->batch : 1;

    /* Wrong guesses must not use up a limit, or the search would depend on the number of cores. */
    bool may_guess = strategy->foresee && (strategy->blind || run->budget.compiles == INT64_MAX);
    int64_t benchmarks_left = run->turn.task->search.benchmarks_left;
    double deadline = ksi_budget_deadline(run);
    if (binaries > 1 && may_guess && benchmarks_left > 1) {
        KSI_TRY(compile(run, pending, 1, 0, deadline, done));
        if (*done)
            return KS_OK;
        if (strategy->blind && isinf(run->budget.seconds))
            binaries *= BLIND_BATCHES;
        KSI_TRY(compile_ahead(run, ksi_min(binaries, benchmarks_left)));
    }
    return compile(run, pending, 1, 1, deadline, done);
}

/* Spills are judged relative to the best candidate's, as some kernels spill in every
 * configuration. */
static ks_status prune(const ks_run *run, ks_trial *trial)
{
    if (ks_trial_signal(trial, "occupancy") == 0)
        return ksi_trial_fail(trial, KS_OUTCOME_PRUNED, "not one block fits on an SM");

    const ksi_task *task = run->turn.task;
    if (run->strategy->exhaustive || task->search.best == KSI_ABSENT ||
        run->turn.pending_index == task->default_index)
        return KS_OK;
    double spills = ks_trial_signal(trial, "spill_bytes");
    double usual = ks_trial_signal(task->search.attempts[task->search.best].trial, "spill_bytes");
    if (!(spills > 2 * usual + tolerated_spill_bytes))
        return KS_OK;
    char failure[96];
    snprintf(failure, sizeof failure, "it spills %.0f bytes, where the best so far spills %.0f",
             spills, usual);
    return ksi_trial_fail(trial, KS_OUTCOME_PRUNED, failure);
}

static const ks_trial *find_twin(const ksi_search *search, const ks_trial *trial)
{
    for (size_t i = 0; trial->launch_hash && i < search->attempt_count; i++) {
        const ks_trial *earlier = search->attempts[i].trial;
        if (earlier->launch_hash == trial->launch_hash && earlier->outcome != KS_OUTCOME_PRUNED)
            return earlier;
    }
    return NULL;
}

static ks_status time_pending(ks_run *run)
{
    ksi_turn *turn = &run->turn;
    const ksi_search *search = &turn->task->search;
    ks_trial *trial = turn->pending;

    const ks_trial *twin = find_twin(search, trial);
    if (twin) {
        KSI_TRY(ks_trial_set_signal(trial, "benchmark_seconds", 0));
        KSI_TRY(ksi_trial_adopt(trial, twin));
        return ksi_collector_derive(run->collector, trial);
    }

    double give_up_us = INFINITY;
    if (search->best != KSI_ABSENT && !run->method.objective)
        give_up_us = clearly_slower * search->attempts[search->best].cost;
    double started = ksi_now();
    KSI_TRY(ksi_collector_benchmark(run->collector, trial, give_up_us));
    double seconds = ksi_now() - started;

    /* The first one also pays for the buffers and the reference. */
    if (trial->outcome == KS_OUTCOME_OK && search->attempt_count > 0) {
        turn->timing_seconds += seconds;
        turn->timing_count++;
    }
    return ksi_collector_note_seconds(run->collector, trial, "benchmark_seconds", seconds);
}

bool ksi_run_set_aside(ks_run *run, const ks_trial *compiled)
{
    ksi_turn *turn = &run->turn;
    if (!run->strategy->sets_aside ||
        !run->strategy->sets_aside(&turn->task->search, turn->state, turn->pending_index, compiled))
        return false;
    if (compiled->outcome != KS_OUTCOME_OK)
        ksi_log(KS_LOG_INFO, "a candidate is set aside, as it cannot run: %s",
                ks_trial_failure(compiled));
    ks_trial_release(turn->pending);
    turn->pending = NULL;
    return true;
}

ks_status ksi_run_measure(ks_run *run, ks_stop *stop)
{
    size_t done;
    KSI_TRY(compile_pending(run, &done));
    *stop = KS_STOP_RUNNING;
    if (done == 0) {
        *stop = ksi_budget_check(run);
        *stop = *stop ? *stop : KS_STOP_COMPILES;
        return KS_OK;
    }
    ks_trial *trial = run->turn.pending;
    if (ksi_run_set_aside(run, trial))
        return KS_OK;
    if (trial->outcome == KS_OUTCOME_OK)
        KSI_TRY(prune(run, trial));
    return trial->outcome == KS_OUTCOME_OK ? time_pending(run) : KS_OK;
}

ks_status ksi_run_race(ks_run *run, ks_trial *const *trials, size_t count, bool *raced)
{
    /* Finalists that came from the log have yet to be compiled, even past the limit on that. */
    const ksi_compile_limits limits = {.deadline = run->started + run->budget.seconds,
                                       .most = INT64_MAX,
                                       .cancelled = &run->cancelled};
    size_t done = count;
    if (run->info.resumed > 0)
        KSI_TRY(ksi_collector_compile(run->collector, trials, count, &limits, &done,
                                      &run->info.compiles));
    *raced = done == count;
    if (!*raced)
        return KS_OK;

    KSI_TRY(ksi_collector_race(run->collector, trials, count));
    ksi_budget_account(run);
    for (size_t i = 0; i < count; i++)
        KSI_TRY(ksi_trial_log_append(run->log, trials[i], KSI_PHASE_RACE, run->info.seconds));
    return KS_OK;
}

static ks_status go_on_without_counters(ks_run *run)
{
    KSI_TRY(ksi_copy_string(ks_last_error(), &run->counters_note));
    run->info.counters_note = run->counters_note;
    run->turn.task->search.profiles_left = 0;
    ksi_log(ksi_budget_leaves_profiles_open(run) ? KS_LOG_INFO : KS_LOG_WARNING,
            "tuning goes on without counters: %s", run->counters_note);
    return KS_OK;
}

static ks_status profile_unlogged(ks_run *run, const size_t *attempts, size_t count,
                                  ks_trial **fresh)
{
    const ksi_search *search = &run->turn.task->search;
    size_t fresh_count = 0;
    for (size_t i = 0; i < count; i++) {
        ks_trial *trial = search->attempts[attempts[i]].trial;
        const ks_trial *logged =
            ksi_lookup_find(&run->turn.logged, &trial->config, KSI_PHASE_PROFILE);
        if (!logged) {
            fresh[fresh_count++] = trial;
            continue;
        }
        KSI_TRY(ksi_trial_adopt_signals(trial, logged));
        KSI_TRY(ksi_classify(trial, search->device));
    }
    if (fresh_count > 0)
        KSI_TRY(ksi_collector_profile(run->collector, fresh, fresh_count));
    ksi_budget_account(run);
    for (size_t i = 0; i < fresh_count; i++)
        KSI_TRY(ksi_trial_log_append(run->log, fresh[i], KSI_PHASE_PROFILE, run->info.seconds));
    return KS_OK;
}

ks_status ksi_run_profile(ks_run *run, const size_t *attempts, size_t count)
{
    ks_trial **fresh = calloc(count, sizeof(ks_trial *));
    if (!fresh)
        return ksi_out_of_memory();
    ks_status status = run->told ? ksi_fail(KS_ERROR_UNAVAILABLE, "the host does the measuring")
                                 : profile_unlogged(run, attempts, count, fresh);
    free(fresh);
    if (status == KS_ERROR_UNAVAILABLE)
        return go_on_without_counters(run);
    KSI_TRY(status);

    ksi_search *search = &run->turn.task->search;
    for (size_t i = 0; i < count; i++)
        search->attempts[attempts[i]].profiled = true;
    if (search->profiles_left != INT64_MAX)
        search->profiles_left -= (int64_t)count;
    run->info.profiles += (int64_t)count;
    return KS_OK;
}
