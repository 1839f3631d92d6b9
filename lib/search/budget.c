#include "search/budget.h"

#include "base/numbers.h"
#include "base/sized.h"

enum { DEFAULT_BENCHMARKS_PER_PROBLEM = 40 };

/* A contestant takes about this many benchmarks' time in a race. */
static const double race_length = 3;

static ks_status read_limit(int64_t *limit, int64_t fallback, const char *name)
{
    if (*limit < KS_UNLIMITED)
        return ksi_fail(KS_ERROR_ARGUMENT, "a budget of %lld %s makes no sense", (long long)*limit,
                        name);
    *limit = *limit == KS_UNLIMITED ? INT64_MAX : *limit ? *limit : fallback;
    return KS_OK;
}

ks_status ksi_budget_read(const ks_budget *given, size_t problem_count, bool exhaustive,
                          ks_budget *budget)
{
    KSI_TRY(KSI_READ_SIZED(budget, given));
    if (budget->seconds == 0 || budget->seconds == KS_UNLIMITED)
        budget->seconds = INFINITY;
    if (!(budget->seconds > 0))
        return ksi_fail(KS_ERROR_ARGUMENT, "a budget of %g seconds makes no sense",
                        budget->seconds);
    int64_t benchmarks = exhaustive || isfinite(budget->seconds)
                             ? INT64_MAX
                             : DEFAULT_BENCHMARKS_PER_PROBLEM * (int64_t)problem_count;
    KSI_TRY(read_limit(&budget->benchmarks, benchmarks, "benchmarks"));
    KSI_TRY(read_limit(&budget->profiles, 0, "profiles"));
    return read_limit(&budget->compiles, INT64_MAX, "compiles");
}

/* A search's loss falls about as one over its length, so the sum of weighted losses is least when
 * lengths go by the square roots of the weights. */
void ksi_budget_weigh(ks_run *run)
{
    double total = 0;
    for (size_t i = run->queue_count; i-- > 0;) {
        ksi_task *task = run->queue[i];
        total += sqrt(task->weight);
        task->fraction_due =
            total > 0 ? sqrt(task->weight) / total : 1.0 / (double)(run->queue_count - i);
    }
    double left = 1;
    for (size_t i = 0; i < run->queue_count; i++) {
        run->queue[i]->fraction_of_whole = left * run->queue[i]->fraction_due;
        left -= run->queue[i]->fraction_of_whole;
    }
}

/* A share is at least one. If possible, one is also kept for each problem that is waiting. */
static int64_t share_of(int64_t limit, int64_t spent, double fraction, int64_t waiting)
{
    int64_t left = limit - spent;
    if (limit == INT64_MAX || left <= 0)
        return limit == INT64_MAX ? limit : 0;
    int64_t due = llround(fmin(fraction * (double)left, 0x1p62));
    return ksi_max(1, ksi_min(due, left - waiting));
}

bool ksi_budget_leaves_profiles_open(const ks_run *run)
{
    const ks_budget *budget = &run->budget;
    return isfinite(budget->seconds) && budget->benchmarks == INT64_MAX &&
           budget->compiles == INT64_MAX && budget->profiles == 0 && !run->told &&
           ksi_collector_can_profile(run->collector);
}

void ksi_budget_share(ks_run *run)
{
    const ks_budget *budget = &run->budget;
    ksi_search *search = &run->turn.task->search;
    double fraction = run->turn.task->fraction_due, now = ksi_now();
    int64_t waiting = (int64_t)(run->queue_count - run->turns_begun);

    search->benchmarks_left = share_of(budget->benchmarks, run->info.benchmarks, fraction, waiting);
    int64_t profiles = ksi_budget_leaves_profiles_open(run) ? INT64_MAX : budget->profiles;
    search->profiles_left =
        run->counters_note ? 0 : share_of(profiles, run->info.profiles, fraction, 0);
    search->compiles_left = share_of(budget->compiles, run->info.compiles, fraction, waiting);
    search->compiles_are_dear = !run->told && search->problem->family->ops->build &&
                                (budget->compiles != INT64_MAX || isfinite(budget->seconds));
    search->may_set_aside = !run->told && budget->compiles == INT64_MAX && isinf(budget->seconds) &&
                            search->benchmarks_left < (int64_t)search->space->count;
    search->is_limited_by_seconds = isfinite(budget->seconds) && budget->benchmarks == INT64_MAX;
    search->seconds_due = budget->seconds * run->turn.task->fraction_of_whole;
    run->turn.deadline = isfinite(budget->seconds)
                             ? now + fraction * (run->started + budget->seconds - now)
                             : INFINITY;
}

double ksi_budget_deadline(const ks_run *run)
{
    const ksi_turn *turn = &run->turn;
    const ksi_search *search = &turn->task->search;

    /* A first result for this problem is worth more than a better one for the next. */
    if (search->best == KSI_ABSENT)
        return run->started + run->budget.seconds;
    if (turn->timing_count == 0)
        return turn->deadline;
    size_t contestants =
        (size_t)ksi_min((int64_t)search->attempt_count, (int64_t)ksi_finalist_count(search) + 1);
    return turn->deadline -
           race_length * (double)contestants * turn->timing_seconds / (double)turn->timing_count;
}

ks_stop ksi_budget_check(const ks_run *run)
{
    const ksi_search *search = &run->turn.task->search;
    if (run->cancelled)
        return KS_STOP_CANCELLED;
    if (search->attempt_count == search->space->count)
        return KS_STOP_EXHAUSTED;
    if (search->benchmarks_left == 0)
        return KS_STOP_BENCHMARKS;
    return ksi_now() >= ksi_budget_deadline(run) ? KS_STOP_SECONDS : KS_STOP_RUNNING;
}

bool ksi_budget_has_time(const ks_run *run)
{
    return !run->cancelled && ksi_now() < run->started + run->budget.seconds;
}

void ksi_budget_account(ks_run *run)
{
    ks_run_info *info = &run->info;
    info->seconds = ksi_now() - run->started;

    double turns = (double)run->turns_begun;
    const ksi_search *search = run->turn.task ? &run->turn.task->search : NULL;
    if (search && search->space)
        turns -= 1 - (double)search->attempt_count / (double)search->space->count;
    const double shares[] = {
        turns / (double)run->queue_count,
        (double)info->benchmarks / (double)run->budget.benchmarks,
        (double)info->compiles / (double)run->budget.compiles,
        info->seconds / run->budget.seconds,
    };
    for (size_t i = 0; i < KSI_COUNT(shares); i++)
        info->progress = fmin(fmax(info->progress, shares[i]), 1);
}
