/* The one tuning loop, in the steps that ks_tune() and an asking host both take. */
#include <stdlib.h>

#include "base/array.h"
#include "base/numbers.h"
#include "model/config.h"
#include "search/run.h"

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

    /* Other tools' recordings name no default, and a refresh has no use for it. */
    if (!task->problem.family->ops->default_config && run->collector->replaying)
        return KS_OK;
    if (run->strategy == &ksi_refresh_strategy && task->stored_index != KSI_ABSENT)
        return KS_OK;
    return ksi_find_default(&task->search, &task->default_index);
}

static ks_status begin_turn(ks_run *run)
{
    ksi_task *task = run->queue[run->turns_begun++];
    run->turn = (ksi_turn){.task = task};
    ksi_search *search = &task->search;
    search->device = run->collector->device;
    search->problem = &task->problem;
    search->method = &run->method;
    search->random = ksi_mix(run->seed) + ksi_mix(run->turns_begun);
    search->records = run->records;
    search->stored = task->stored;
    search->earlier = run->turns_begun > 1 ? &run->queue[run->turns_begun - 2]->search : NULL;
    ksi_budget_share(run);

    KSI_TRY(ks_collector_space(run->collector, &task->problem, &search->space));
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

void ksi_run_clear_turn(ks_run *run)
{
    ksi_turn *turn = &run->turn;
    if (!turn->task)
        return;
    if (turn->state && run->strategy->end)
        run->strategy->end(turn->state);
    free(turn->state);
    ksi_lookup_clear(&turn->logged);
    ks_trial_release(turn->pending);

    ksi_search *search = &turn->task->search;
    ks_space_release(search->space);
    free(search->attempt_number);
    search->space = NULL;
    search->attempt_number = NULL;
    *turn = (ksi_turn){0};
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

ks_status ksi_run_end_turn(ks_run *run, ks_stop why)
{
    if (why > run->hardest_limit)
        run->hardest_limit = why;
    KSI_TRY(spend_remaining_profiles(run));
    KSI_TRY(ksi_run_decide(run));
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
    if (search->profiles_left > 0 && run->strategy->choose_profile) {
        size_t attempt = run->strategy->choose_profile(search, run->turn.state);
        if (attempt != KSI_ABSENT)
            KSI_TRY(ksi_run_profile(run, &attempt, 1));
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

static ks_status add_attempt(ks_run *run, bool resumed)
{
    ksi_turn *turn = &run->turn;
    ksi_search *search = &turn->task->search;
    KSI_TRY(KSI_RESERVE(search->attempts, search->attempt_capacity, search->attempt_count + 1));
    KSI_TRY(
        ksi_reserve(&run->trials, &run->trial_capacity, run->trial_count + 1, sizeof(ks_trial *)));
    ks_trial *trial = turn->pending;
    uint64_t binary = 0;
    if (search->compiles_are_dear)
        KSI_TRY(ksi_config_binary(search->device, search->problem, &trial->config, &binary));
    turn->pending = NULL;

    double cost = ksi_cost(ksi_trial_score(trial, &run->method), &run->method);
    if (cost < (search->best == KSI_ABSENT ? INFINITY : search->attempts[search->best].cost))
        search->best = search->attempt_count;
    search->attempts[search->attempt_count++] =
        (ksi_attempt){.index = turn->pending_index, .cost = cost, .trial = trial, .binary = binary};
    search->attempt_number[turn->pending_index] = (uint32_t)search->attempt_count;
    search->benchmarks_left -= search->benchmarks_left != INT64_MAX;
    run->trials[run->trial_count++] = trial;

    run->info.benchmarks++;
    run->info.failures += trial->outcome != KS_OUTCOME_OK;
    run->info.resumed += resumed;
    ksi_budget_account(run);
    if (!resumed)
        KSI_TRY(ksi_trial_log_append(run->log, trial, KSI_PHASE_SEARCH, run->info.seconds));
    if (run->progress && !run->progress(run->user, run, trial))
        run->cancelled = true;
    return KS_OK;
}

ks_status ksi_run_settle(ks_run *run)
{
    return add_attempt(run, false);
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

ks_status ksi_run_propose(ks_run *run)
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
                                  : ksi_run_end_turn(run, stop ? stop : KS_STOP_EXHAUSTED));
    }
    return KS_OK;
}
