/* A winner taken from a sequential sweep is often luck, so the finalists are timed again side by
 * side. They have all been charged to the budget already. */
#include "search/finals.h"

#include "base/numbers.h"
#include "model/config.h"
#include "model/provenance.h"
#include "model/vendor.h"
#include "search/budget.h"
#include "search/measure.h"

/* A challenger must win by this much, or by half the two spreads up to the widest margin. */
static const double near_tie = 0.01, widest_margin = 0.03;

/* Without a race, times come from the search, during which clocks drift by up to this much. */
static const double drift = 0.1;

/* A candidate that is this much worse than the best is not raced. */
static const double hopeless = 0.5;

enum { MAX_CONTESTANTS = KSI_MAX_FINALISTS + 4 };

typedef struct finals {
    ks_trial *trials[MAX_CONTESTANTS];
    size_t count;
    const ks_trial *stored, *fallback; /* among the trials, or NULL; the latter is the default */
    bool is_cut_short;                 /* the race was due, and there was no time for it */
} finals;

static ks_status enter(finals *race, const ksi_attempt *attempt, const ks_trial **entered)
{
    if (!attempt || isinf(attempt->cost))
        return KS_OK;
    for (size_t i = 0; i < race->count; i++) {
        *entered = race->trials[i];
        if (ksi_config_equal(&(*entered)->config, &attempt->trial->config))
            return KS_OK;
    }
    KSI_TRY(ksi_trial_copy(attempt->trial, &race->trials[race->count]));
    *entered = race->trials[race->count++];
    return KS_OK;
}

static ks_status line_up(const ksi_task *task, finals *race)
{
    const ksi_search *search = &task->search;
    if (task->stored_index != KSI_ABSENT)
        KSI_TRY(enter(race, ksi_attempt_at(search, task->stored_index), &race->stored));
    const ks_trial *entered;
    if (task->replaced_index != KSI_ABSENT)
        KSI_TRY(enter(race, ksi_attempt_at(search, task->replaced_index), &entered));
    if (task->default_index != KSI_ABSENT)
        KSI_TRY(enter(race, ksi_attempt_at(search, task->default_index), &race->fallback));

    size_t ranked[KSI_MAX_FINALISTS];
    size_t count = ksi_rank_attempts(search, false, ranked, ksi_finalist_count(search));
    for (size_t i = 0; i < count; i++) {
        const ksi_attempt *attempt = &search->attempts[ranked[i]];
        double best = search->attempts[search->best].cost;
        if (attempt->cost <= best + hopeless * fabs(best))
            KSI_TRY(enter(race, attempt, &entered));
    }
    return enter(race, ksi_best_without_workspace(search), &entered);
}

static double cost_of(const ks_trial *trial, const ksi_method *method)
{
    return trial ? ksi_cost(ksi_trial_score(trial, method), method) : INFINITY;
}

static bool holds_its_place(const finals *race, const ks_trial *incumbent, const ksi_method *method)
{
    const ks_trial *challenger = race->trials[0];
    double noise = (fmax(incumbent->spread, 0) + fmax(challenger->spread, 0)) / 4;
    double margin = fmin(fmax(near_tie, noise), widest_margin), cost = cost_of(challenger, method);
    if (ksi_config_is_vendors(&challenger->config) && !ksi_config_is_vendors(&incumbent->config))
        margin = 0; /* it was allowed so as never to lose to it */
    if (race->is_cut_short && incumbent == race->stored)
        margin = drift;
    return cost_of(incumbent, method) <= cost + margin * fabs(cost);
}

static void move_up(finals *race, size_t from, size_t to)
{
    ks_trial *moved = race->trials[from];
    memmove(race->trials + to + 1, race->trials + to, (from - to) * sizeof(ks_trial *));
    race->trials[to] = moved;
}

/* Best first, except that the incumbent keeps the lead in a near-tie. */
static void rank(finals *race, const ksi_method *method)
{
    for (size_t i = 1; i < race->count; i++) {
        size_t place = i;
        while (place > 0 &&
               cost_of(race->trials[i], method) < cost_of(race->trials[place - 1], method))
            place--;
        move_up(race, i, place);
    }
    const ks_trial *incumbent =
        isfinite(cost_of(race->stored, method)) ? race->stored : race->fallback;
    for (size_t i = 1; incumbent && i < race->count; i++)
        if (race->trials[i] == incumbent && holds_its_place(race, incumbent, method))
            move_up(race, i, 0);
}

static ks_status add_record(const ks_run *run, const finals *race)
{
    ksi_leader leaders[KSI_MAX_LEADERS];
    size_t count = 0;
    bool all_need_workspace = true;
    for (size_t i = 0; i < race->count && race->trials[i]->outcome == KS_OUTCOME_OK; i++) {
        const ks_trial *trial = race->trials[i];
        bool needs_workspace = ksi_needs_workspace(&run->turn.task->search, trial);
        if (count == KSI_MAX_LEADERS && (needs_workspace || !all_need_workspace))
            continue;
        count -= count == KSI_MAX_LEADERS; /* the best that needs none takes the last place */
        all_need_workspace &= needs_workspace;
        leaders[count++] = (ksi_leader){trial->config, trial->time_us, trial->spread,
                                        ksi_trial_score(trial, &run->method)};
    }
    const ks_device_info *gpu = &run->collector->device->info;
    const ksi_record record = {
        .problem = run->turn.task->problem,
        .source_hash = ksi_config_source_hash(&leaders[0].config, run->collector->source_hash),
        .gpu = gpu->name,
        .capability = gpu->capability,
        .sm_count = gpu->sm_count,
        .method = run->method,
        .measured_at = ksi_collector_date(run->collector),
        .leaders = leaders,
        .leader_count = count,
    };
    return ksi_collector_store(run->collector, run->results, &record);
}

/* The old record stays if the run has only confirmed its leader, since a new one would lose its
 * runners-up or its raced times. It also stays if the run never measured that leader. */
static bool leaves_record_standing(const ks_run *run, const finals *race)
{
    const ksi_task *task = run->turn.task;
    const ksi_record *record = task->replaced;
    if (task->replaced_index == KSI_ABSENT)
        return false;
    if (!ksi_attempt_at(&task->search, task->replaced_index))
        return true;
    return (race->is_cut_short || task->search.attempt_count < record->leader_count) &&
           ksi_config_equal(&race->trials[0]->config, &record->leaders[0].config) &&
           !ksi_record_staleness(record, run->method.driver_version, run->method.nvrtc_version);
}

static ks_status hold(ks_run *run, finals *race)
{
    ksi_task *task = run->turn.task;
    KSI_TRY(line_up(task, race));
    bool is_due = race->count > 1 && !run->told, raced = false;
    if (is_due && ksi_budget_has_time(run))
        KSI_TRY(ksi_run_race(run, race->trials, race->count, &raced));
    race->is_cut_short = is_due && !raced;
    rank(race, &run->method);

    task->decided = true;
    if (race->fallback && race->fallback->outcome == KS_OUTCOME_OK)
        KSI_TRY(ksi_trial_copy(race->fallback, &task->default_trial));
    if (race->count == 0 || race->trials[0]->outcome != KS_OUTCOME_OK)
        return KS_OK;
    KSI_TRY(ksi_trial_copy(race->trials[0], &task->winner));
    if (!run->results)
        return KS_OK;
    return leaves_record_standing(run, race)
               ? ksi_results_merge_record(run->results, task->replaced)
               : add_record(run, race);
}

ks_status ksi_run_decide(ks_run *run)
{
    finals race = {0};
    ks_status status = hold(run, &race);
    for (size_t i = 0; i < race.count; i++)
        ks_trial_release(race.trials[i]);
    return status;
}
