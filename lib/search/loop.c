/* The one tuning loop, which ks_tune() runs whole and an asking host takes step by step. */
#include <stdlib.h>

#include "base/array.h"
#include "base/numbers.h"
#include "model/config.h"
#include "search/advice.h"
#include "search/budget.h"
#include "search/finals.h"
#include "search/measure.h"
#include "search/summary.h"
#include "search/vendor_trials.h"

/* Profiling cycles are slow to start, so many kernels share one; the clock is read in between. */
enum { PROFILES_PER_CYCLE = 64 };

static size_t first_leader_in(const ks_space *space, const ksi_record *record)
{
    size_t index = KSI_ABSENT;
    for (size_t i = 0; record && i < record->leader_count && index == KSI_ABSENT; i++)
        index = ksi_space_find(space, &record->leaders[i].config);
    return index;
}

static ks_status find_incumbents(const ks_run *run, ksi_task *task)
{
    task->stored_index = first_leader_in(task->search.space, task->stored);
    task->replaced_index = first_leader_in(task->search.space, task->replaced);
    task->default_index = KSI_ABSENT;

    bool refreshes = run->strategy == &ksi_refresh_strategy && task->stored_index != KSI_ABSENT;
    if (refreshes || !ksi_collector_has_default(run->collector))
        return KS_OK;
    return ksi_find_default(&task->search, &task->default_index);
}

static ks_status begin_turn(ks_run *run)
{
    ksi_task *task = run->queue[run->turns_begun++];
    run->turn = (ksi_turn){.task = task};
    ksi_search *search = &task->search;
    search->collector = run->collector;
    search->device = run->collector->device;
    search->problem = &task->problem;
    search->method = &run->method;
    search->random = ksi_mix(run->seed) + ksi_mix(run->turns_begun);
    search->binaries = &run->binaries;
    search->records = run->records;
    search->stored = task->stored;
    search->earlier = run->turns_begun > 1 ? &run->queue[run->turns_begun - 2]->search : NULL;

    KSI_TRY(ks_collector_space(run->collector, &task->problem, &search->space));
    ksi_budget_share(run);
    search->attempt_number = calloc(search->space->count, sizeof *search->attempt_number);
    if (!search->attempt_number)
        return ksi_out_of_memory();
    KSI_TRY(find_incumbents(run, task));
    if (run->logged)
        KSI_TRY(ksi_lookup_fill(run->logged, &task->problem, &run->turn.logged));

    run->turn.state = calloc(1, run->strategy->state_size);
    if (!run->turn.state)
        return ksi_out_of_memory();
    const ksi_strategy *strategy = run->strategy;
    return strategy->begin ? strategy->begin(strategy, search, run->turn.state) : KS_OK;
}

/* Profiles that the strategy did not use go to the best attempts, to explain them. */
static ks_status spend_remaining_profiles(ks_run *run)
{
    ksi_search *search = &run->turn.task->search;
    while (search->profiles_left > 0 && ksi_budget_has_time(run)) {
        size_t ranked[PROFILES_PER_CYCLE];
        size_t most = (size_t)ksi_min(search->profiles_left, PROFILES_PER_CYCLE);
        size_t count = ksi_rank_attempts(search, true, ranked, most);
        if (count == 0 || ksi_now() >= ksi_budget_deadline(run))
            break;
        KSI_TRY(ksi_run_profile(run, ranked, count));
    }
    return KS_OK;
}

/* Goes to the best attempt that has a bottleneck, whose profile is then logged once more. */
static ks_status give_advice(ks_run *run)
{
    ks_trial *advised;
    KSI_TRY(ksi_advise(&run->turn.task->search, &advised));
    if (!advised)
        return KS_OK;
    const ks_trial *logged =
        ksi_lookup_find(&run->turn.logged, &advised->config, KSI_PHASE_PROFILE);
    if (strcmp(ks_trial_advice(logged), advised->advice) == 0)
        return KS_OK;
    return ksi_trial_log_append(run->log, advised, KSI_PHASE_PROFILE, run->info.seconds);
}

/* The search of this turn is over: profiles what is left to, and decides. */
static ks_status end_turn(ks_run *run, ks_stop why)
{
    if (why > run->hardest_limit)
        run->hardest_limit = why;
    if (!ksi_budget_leaves_profiles_open(run))
        KSI_TRY(spend_remaining_profiles(run));
    KSI_TRY(give_advice(run));
    KSI_TRY(ksi_run_decide(run));
    ksi_results_checkpoint(run->results);
    ksi_run_clear_turn(run);
    return KS_OK;
}

static bool is_untried(const ksi_search *search, size_t index)
{
    return index != KSI_ABSENT && !ksi_attempt_at(search, index);
}

/* The stored best comes first, so that no budget is too small to keep it. */
static ks_status choose(ks_run *run, size_t *index, ksi_text *reason)
{
    ksi_task *task = run->turn.task;
    ksi_search *search = &task->search;
    if (is_untried(search, *index = task->stored_index) ||
        is_untried(search, *index = task->replaced_index)) {
        ksi_text_printf(reason, "the stored best");
        return KS_OK;
    }
    if (is_untried(search, *index = task->default_index)) {
        ksi_text_printf(reason, "the default");
        return KS_OK;
    }
    if (task->default_index != KSI_ABSENT && (*index = ksi_propose_vendors(search)) != KSI_ABSENT) {
        ksi_text_printf(reason, "one of cuBLASLt's first choices");
        return KS_OK;
    }
    if (run->selector && (*index = ksi_propose_without_workspace(
                              search, &run->turn.without_workspace)) != KSI_ABSENT) {
        ksi_text_printf(reason, "promising where no workspace is offered");
        return KS_OK;
    }
    if (search->profiles_left > 0 && run->strategy->choose_profiles) {
        size_t attempts[PROFILES_PER_CYCLE];
        size_t count =
            run->strategy->choose_profiles(search, run->turn.state, attempts, PROFILES_PER_CYCLE);
        if (count > 0)
            KSI_TRY(ksi_run_profile(run, attempts, count));
    }
    return run->strategy->propose(search, run->turn.state, index, reason);
}

static ks_status make_pending(ks_run *run)
{
    ksi_turn *turn = &run->turn;
    ksi_text reason = {0};
    ks_status status = choose(run, &turn->pending_index, &reason);
    if (status == KS_OK && turn->pending_index != KSI_ABSENT) {
        ks_config config = ksi_space_at(turn->task->search.space, turn->pending_index);
        status = ksi_trial_create(&turn->task->problem, &config, &turn->pending);
    }
    if (turn->pending)
        return ksi_text_finish(&reason, &turn->pending->reason);
    free(reason.data);
    return status;
}

/* Pays for the pending trial, which has been measured, and passes it on. */
static ks_status add_attempt(ks_run *run, bool resumed)
{
    ksi_turn *turn = &run->turn;
    ksi_search *search = &turn->task->search;
    KSI_TRY(KSI_RESERVE(search->attempts, search->attempt_capacity, search->attempt_count + 1));
    KSI_TRY(
        ksi_reserve(&run->trials, &run->trial_capacity, run->trial_count + 1, sizeof(ks_trial *)));
    ks_trial *trial = turn->pending;
    if (search->compiles_are_dear) {
        uint64_t binary;
        KSI_TRY(ksi_config_binary(search->device, search->problem, &trial->config, &binary));
        KSI_TRY(ksi_hash_map_put(&run->binaries, binary, 0));
    }
    turn->pending = NULL;

    double cost = ksi_cost(ksi_trial_score(trial, &run->method), &run->method);
    if (cost < (search->best == KSI_ABSENT ? INFINITY : search->attempts[search->best].cost))
        search->best = search->attempt_count;
    search->attempts[search->attempt_count++] =
        (ksi_attempt){.index = turn->pending_index, .cost = cost, .trial = trial};
    search->attempt_number[turn->pending_index] = (uint32_t)search->attempt_count;
    search->benchmarks_left -= search->benchmarks_left != INT64_MAX;
    run->trials[run->trial_count++] = trial;

    run->info.benchmarks++;
    run->info.failures += trial->outcome != KS_OUTCOME_OK;
    run->info.resumed += resumed;
    ksi_budget_account(run);
    if (!resumed)
        KSI_TRY(ksi_trial_log_append(run->log, trial, KSI_PHASE_SEARCH, run->info.seconds));
    ksi_results_checkpoint(run->results); /* one may have been put off */
    if (run->progress && !run->progress(run->user, run, trial))
        run->cancelled = true;
    return KS_OK;
}

/* These depend on more than a log records: the search so far, the time limit, the expected data. */
static bool may_end_otherwise(ks_outcome outcome)
{
    return outcome == KS_OUTCOME_PRUNED || outcome == KS_OUTCOME_TIMED_OUT ||
           outcome == KS_OUTCOME_WRONG;
}

/* A logged trial is paid for like any other, so a resumed run takes the path of an unbroken one. */
static ks_status resume_if_logged(ks_run *run)
{
    ks_trial *trial = run->turn.pending;
    const ks_trial *logged = ksi_lookup_find(&run->turn.logged, &trial->config, KSI_PHASE_SEARCH);
    if (!logged || may_end_otherwise(logged->outcome) ||
        (logged->outcome == KS_OUTCOME_OK && isnan(ksi_trial_score(logged, &run->method))))
        return KS_OK;
    if (ksi_run_set_aside(run, logged))
        return KS_OK;
    KSI_TRY(ksi_trial_adopt(trial, logged));
    KSI_TRY(ksi_collector_derive(run->collector, trial));
    return add_attempt(run, true);
}

static ks_stop limit_on_whole_run(const ks_run *run)
{
    if (!ksi_budget_has_time(run))
        return run->cancelled ? KS_STOP_CANCELLED : KS_STOP_SECONDS;
    return run->info.benchmarks >= run->budget.benchmarks ? KS_STOP_BENCHMARKS : KS_STOP_RUNNING;
}

/* Sets turn.pending, or leaves it NULL when all is done. */
static ks_status propose(ks_run *run)
{
    while (!run->turn.pending) {
        if (!run->turn.task) {
            if (run->turns_begun == run->queue_count)
                return KS_OK;
            ks_stop limit = limit_on_whole_run(run);
            if (limit) {
                run->hardest_limit = limit > run->hardest_limit ? limit : run->hardest_limit;
                return KS_OK;
            }
            KSI_TRY(begin_turn(run));
        }
        ks_stop stop = ksi_budget_check(run);
        if (!stop)
            KSI_TRY(make_pending(run));
        KSI_TRY(run->turn.pending ? resume_if_logged(run)
                                  : end_turn(run, stop ? stop : KS_STOP_EXHAUSTED));
    }
    return KS_OK;
}

static ks_status fail_without_winner(const ks_run *run)
{
    if (run->info.stop == KS_STOP_CANCELLED)
        return ksi_fail(KS_ERROR_CANCELLED, "the run was cancelled before any candidate was timed");
    if (run->trial_count == 0)
        return ksi_fail(KS_ERROR_BUDGET, "the budget of %s ran out before any candidate was timed",
                        ks_stop_name(run->info.stop));
    bool exhausted = run->info.stop == KS_STOP_EXHAUSTED;
    ksi_text text = {0};
    ksi_text_printf(&text, "%snone of the %zu candidates tried worked:\n",
                    exhausted ? "" : "the budget ran out, and ", run->trial_count);
    ksi_print_failures(&text, run->trials, run->trial_count);
    char *message;
    KSI_TRY(ksi_text_finish(&text, &message));
    ksi_set_message("%s", ksi_trim(message));
    free(message);
    return exhausted ? KS_ERROR_NOT_FOUND : KS_ERROR_BUDGET;
}

static ks_status close_run(ks_run *run)
{
    ksi_warn_of_disagreement(run->trials, run->trial_count);
    ksi_budget_account(run);
    run->info.stop = run->hardest_limit ? run->hardest_limit : KS_STOP_EXHAUSTED;
    if (run->info.stop != KS_STOP_CANCELLED)
        run->info.progress = 1;

    ks_trial **winners = calloc(run->task_count + 1, sizeof(ks_trial *));
    if (!winners)
        return ksi_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < run->task_count; i++)
        if (run->tasks[i].winner)
            winners[count++] = run->tasks[i].winner;
    ks_status status =
        ksi_trial_log_end(run->log, &run->info, ks_stop_name(run->info.stop), winners, count);
    free(winners);
    ksi_trial_log_close(run->log);
    run->log = NULL;
    return status == KS_OK && count == 0 && run->queue_count > 0 ? fail_without_winner(run)
                                                                 : status;
}

static ks_status tune(ks_run *run)
{
    for (;;) {
        KSI_TRY(propose(run));
        if (!run->turn.pending)
            return close_run(run);
        ks_stop stop;
        KSI_TRY(ksi_run_measure(run, &stop));
        if (run->turn.pending)
            KSI_TRY(stop ? end_turn(run, stop) : add_attempt(run, false));
    }
}

ks_status ks_tune(ks_collector *collector, const ks_tune_options *options, ks_run **run)
{
    KSI_REQUIRE_OUT(run);
    KSI_REQUIRE(collector);
    KSI_TRY(ksi_run_create(collector, options, false, run));
    ks_status status = tune(*run);
    if ((*run)->info.profiles > 0)
        ksi_collector_release_counters(collector);
    if (status != KS_OK) {
        ks_run_release(*run);
        *run = NULL;
    }
    return status;
}

ks_status ks_run_begin(ks_collector *collector, const ks_tune_options *options, ks_run **run)
{
    KSI_REQUIRE_OUT(run);
    KSI_REQUIRE(collector);
    return ksi_run_create(collector, options, true, run);
}

static ks_status require_open(const ks_run *run)
{
    if (!run->told || run->info.stop)
        return ksi_fail(KS_ERROR_ARGUMENT, "the run is not between ks_run_begin() and its finish");
    return KS_OK;
}

/* A step that failed midway leaves nothing to go on from. */
static ks_status stop_unless_ok(ks_status status, ks_run *run)
{
    if (status != KS_OK)
        run->info.stop = KS_STOP_CANCELLED;
    return status;
}

ks_status ks_run_ask(ks_run *run, const ks_problem **problem, const ks_config **config)
{
    KSI_REQUIRE_OUT(config);
    if (problem)
        *problem = NULL;
    KSI_REQUIRE(run);
    KSI_TRY(require_open(run));
    KSI_TRY(stop_unless_ok(propose(run), run));
    *config = ks_trial_config(run->turn.pending);
    if (problem)
        *problem = ks_trial_problem(run->turn.pending);
    return KS_OK;
}

ks_status ks_run_tell(ks_run *run, ks_outcome outcome, double time_us)
{
    KSI_REQUIRE(run);
    KSI_TRY(require_open(run));
    ks_trial *trial = run->turn.pending;
    if (!trial)
        return ksi_fail(KS_ERROR_ARGUMENT, "ks_run_tell() must answer a ks_run_ask()");
    if ((unsigned)outcome > KS_OUTCOME_TIMED_OUT)
        return ksi_fail(KS_ERROR_ARGUMENT, "%d is no outcome", (int)outcome);

    trial->time_us = time_us;
    ks_status status = outcome == KS_OUTCOME_OK
                           ? ksi_trial_vet_time(trial, time_us)
                           : ksi_trial_fail(trial, outcome, "reported by the host");
    if (status == KS_OK)
        status = ksi_collector_derive(run->collector, trial);
    return stop_unless_ok(status == KS_OK ? add_attempt(run, false) : status, run);
}

ks_status ks_run_finish(ks_run *run)
{
    KSI_REQUIRE(run);
    KSI_TRY(require_open(run));
    if (run->turn.task) {
        ks_stop stop = ksi_budget_check(run);
        KSI_TRY(stop_unless_ok(end_turn(run, stop ? stop : KS_STOP_CANCELLED), run));
    }
    if (run->turns_begun < run->queue_count && run->hardest_limit <= KS_STOP_EXHAUSTED)
        run->hardest_limit = KS_STOP_CANCELLED;
    return close_run(run);
}
