/* Setting a run up, and what it reports. */
#include "search/run.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/sized.h"
#include "model/problem.h"
#include "search/budget.h"

const char *ks_stop_name(ks_stop stop)
{
    static const char *const names[] = {
        [KS_STOP_RUNNING] = "running",       [KS_STOP_EXHAUSTED] = "exhausted",
        [KS_STOP_BENCHMARKS] = "benchmarks", [KS_STOP_COMPILES] = "compiles",
        [KS_STOP_SECONDS] = "seconds",       [KS_STOP_CANCELLED] = "cancelled",
    };
    return KSI_NAME(names, stop);
}

static ks_status choose_strategy(ks_run *run, const ks_tune_options *options)
{
    if (options->selector && options->baseline)
        return ksi_fail(KS_ERROR_ARGUMENT, "give a selector or a baseline, not both");
    if (options->refresh) {
        run->strategy = &ksi_refresh_strategy;
        return options->results ? KS_OK
                                : ksi_fail(KS_ERROR_ARGUMENT, "a refresh needs results to refresh");
    }
    if (options->baseline) {
        run->baseline = options->baseline->strategy;
        run->strategy = &run->baseline;
        return KS_OK;
    }
    if (options->selector)
        run->selector = ksi_selector_retain(options->selector);
    else
        KSI_TRY(ks_selector_create(NULL, &run->selector));
    run->strategy = ksi_selector_strategy(run->selector);
    return KS_OK;
}

static bool has_objective_of(const ksi_record *record, const ksi_method *method)
{
    const ksi_method renamed = {method->name, record->method.objective, record->method.maximize, 0,
                                0};
    return ksi_method_compare(&renamed, method) == 0;
}

/* The record that this run's would take the place of. */
static const ksi_record *find_replaced(const ks_run *run, const ks_problem *problem)
{
    const ks_device *device = run->collector->device;
    return run->records ? ksi_index_find(run->records, device, problem, &run->method) : NULL;
}

/* The record that launches use now, whatever its timing method. If that one was tuned for another
 * objective, the record that this run will replace is preferred. */
static const ksi_record *find_stored(const ks_run *run, const ks_problem *problem)
{
    const ks_device *device = run->collector->device;
    const ksi_record *replaced = find_replaced(run, problem);
    const ksi_record *serving =
        run->records ? ksi_index_find(run->records, device, problem, NULL) : NULL;
    return replaced && !(serving && has_objective_of(serving, &run->method)) ? replaced : serving;
}

static bool is_stale(const ks_run *run, const ksi_record *record)
{
    return record &&
           ksi_record_staleness(record, run->method.driver_version, run->method.nvrtc_version);
}

static void add_task(ks_run *run, const ks_problem *problem, double weight)
{
    ksi_task *task = &run->tasks[run->task_count++];
    *task = (ksi_task){.problem = *problem,
                       .weight = weight,
                       .stored = find_stored(run, problem),
                       .replaced = find_replaced(run, problem),
                       .search.best = KSI_ABSENT,
                       .original = task};
}

/* So that a hopeless problem is refused before any other has been paid for. */
static ks_status check_problem(const ks_run *run, const ks_problem *problem, double weight)
{
    if (!problem || problem->family != run->collector->family)
        return ksi_fail(KS_ERROR_ARGUMENT, "it is not a problem of the collector's family");
    if (!(weight >= 0 && isfinite(weight)))
        return ksi_fail(KS_ERROR_ARGUMENT, "its weight is %g", weight);
    return ksi_collector_check_problem(run->collector, problem);
}

static ks_status add_given_tasks(ks_run *run, const ks_tune_options *options, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const ks_problem *problem =
            options->problem_count ? options->problems[i] : ks_collector_problem(run->collector, i);
        double weight = options->problem_count && options->weights ? options->weights[i] : 1;
        ks_status status = check_problem(run, problem, weight);
        if (status != KS_OK)
            return count > 1 ? ksi_fail_in(status, "problem %zu", i + 1) : status;
        add_task(run, problem, weight);
    }
    return KS_OK;
}

static void add_stale_tasks(ks_run *run)
{
    for (size_t i = 0; i < ksi_index_count(run->records); i++) {
        const ksi_record *record = ksi_index_at(run->records, i);
        if (is_stale(run, record) && record == find_stored(run, &record->problem) &&
            check_problem(run, &record->problem, 1) == KS_OK)
            add_task(run, &record->problem, 1);
    }
}

static int by_problem(const void *a, const void *b)
{
    const ksi_task *x = *(ksi_task *const *)a, *y = *(ksi_task *const *)b;
    int order = memcmp(&x->problem, &y->problem, sizeof x->problem);
    return order ? order : (x > y) - (x < y);
}

static int heaviest_first(const void *a, const void *b)
{
    const ksi_task *x = *(ksi_task *const *)a, *y = *(ksi_task *const *)b;
    return x->weight != y->weight ? (x->weight < y->weight) - (x->weight > y->weight)
                                  : (x > y) - (x < y);
}

/* A problem that is listed twice is searched once, with both weights. */
static void fill_queue(ks_run *run)
{
    for (size_t i = 0; i < run->task_count; i++)
        run->queue[i] = &run->tasks[i];
    qsort(run->queue, run->task_count, sizeof(ksi_task *), by_problem);
    ksi_task *original = NULL;
    for (size_t i = 0; i < run->task_count; i++) {
        ksi_task *task = run->queue[i];
        if (original && ksi_problem_equal(&original->problem, &task->problem)) {
            task->original = original;
            original->weight += task->weight;
            continue;
        }
        original = task;
        if (run->strategy != &ksi_refresh_strategy || is_stale(run, task->stored))
            run->queue[run->queue_count++] = task;
    }
    qsort(run->queue, run->queue_count, sizeof(ksi_task *), heaviest_first);
    ksi_budget_weigh(run);
}

static ks_status create_tasks(ks_run *run, const ks_tune_options *options)
{
    bool all_stale = options->refresh && options->problem_count == 0;
    size_t count = all_stale                ? ksi_index_count(run->records)
                   : options->problem_count ? options->problem_count
                                            : ks_collector_problem_count(run->collector);
    if ((count == 0 && !all_stale) || (options->problem_count && !options->problems))
        return ksi_fail(KS_ERROR_ARGUMENT, "there are no problems to tune");
    run->tasks = calloc(count + 1, sizeof *run->tasks);
    run->queue = calloc(count + 1, sizeof(ksi_task *));
    if (!run->tasks || !run->queue)
        return ksi_out_of_memory();
    if (all_stale)
        add_stale_tasks(run);
    else
        KSI_TRY(add_given_tasks(run, options, count));
    fill_queue(run);
    return KS_OK;
}

static ks_status open_log(ks_run *run, const char *path)
{
    ks_problem *problems = calloc(run->queue_count + 1, sizeof *problems);
    double *weights = calloc(run->queue_count + 1, sizeof *weights);
    ks_status status = problems && weights ? KS_OK : ksi_out_of_memory();
    for (size_t i = 0; status == KS_OK && i < run->queue_count; i++) {
        problems[i] = run->queue[i]->problem;
        weights[i] = run->queue[i]->weight;
    }
    const ksi_run_header header = {
        .family = run->collector->family,
        .source_hash = run->collector->source_hash,
        .device = run->collector->device,
        .method = &run->method,
        .strategy = run->strategy->name,
        .seed = run->seed,
        .budget = &run->budget,
        .problems = problems,
        .weights = weights,
        .problem_count = run->queue_count,
    };
    if (status == KS_OK)
        status = ksi_trial_log_open(path, &header, &run->log, &run->logged);
    free(problems);
    free(weights);
    return status;
}

static ks_status set_up(ks_run *run, const ks_tune_options *options)
{
    KSI_TRY(choose_strategy(run, options));
    if (options->results) {
        run->results = ksi_results_retain(options->results);
        ksi_results_warn_if_unwritable(run->results);
        KSI_TRY(ksi_results_index(run->results, run->collector->family, run->collector->device,
                                  &run->records));
    }
    KSI_TRY(create_tasks(run, options));
    KSI_TRY(ksi_budget_read(options->budget, run->queue_count, run->strategy->exhaustive,
                            &run->budget));
    ksi_source *source = run->collector->source;
    if (source && source->ops->restart)
        source->ops->restart(source);
    return options->log ? open_log(run, options->log) : KS_OK;
}

ks_status ksi_run_create(ks_collector *collector, const ks_tune_options *given, bool told,
                         ks_run **run)
{
    ks_tune_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    *run = malloc(sizeof **run);
    if (!*run)
        return ksi_out_of_memory();
    **run = (ks_run){.collector = ksi_retain(collector),
                     .method = collector->method,
                     .info.objective = collector->method.objective,
                     .info.maximize = collector->method.maximize,
                     .seed = options.seed,
                     .told = told,
                     .progress = options.progress,
                     .user = options.user,
                     .started = ksi_now()};
    if (told)
        (*run)->method.name = "told";
    ks_status status = set_up(*run, &options);
    if (status != KS_OK) {
        ks_run_release(*run);
        *run = NULL;
    }
    return status;
}

void ks_run_cancel(const ks_run *run)
{
    if (run)
        ((ks_run *)run)->cancelled = true;
}

const ks_run_info *ks_run_get_info(const ks_run *run)
{
    return run ? &run->info : NULL;
}

size_t ks_run_problem_count(const ks_run *run)
{
    return run ? run->task_count : 0;
}

const ks_trial *ks_run_best(const ks_run *run, size_t problem)
{
    if (problem >= ks_run_problem_count(run))
        return NULL;
    const ksi_task *task = run->tasks[problem].original;
    if (task->decided || task->search.best == KSI_ABSENT)
        return task->winner;
    return task->search.attempts[task->search.best].trial;
}

const ks_trial *ks_run_default(const ks_run *run, size_t problem)
{
    if (problem >= ks_run_problem_count(run))
        return NULL;
    const ksi_task *task = run->tasks[problem].original;
    if (task->decided || task->search.attempt_count == 0 || task->default_index == KSI_ABSENT)
        return task->default_trial;
    const ksi_attempt *attempt = ksi_attempt_at(&task->search, task->default_index);
    return attempt && isfinite(attempt->cost) ? attempt->trial : NULL;
}

size_t ks_run_trial_count(const ks_run *run)
{
    return run ? run->trial_count : 0;
}

const ks_trial *ks_run_trial(const ks_run *run, size_t index)
{
    return index < ks_run_trial_count(run) ? run->trials[index] : NULL;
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

void ks_run_release(ks_run *run)
{
    if (!run)
        return;
    ksi_run_clear_turn(run);
    for (size_t i = 0; i < run->task_count; i++) {
        ksi_task *task = &run->tasks[i];
        for (size_t j = 0; j < task->search.attempt_count; j++)
            ks_trial_release(task->search.attempts[j].trial);
        free(task->search.attempts);
        ks_trial_release(task->winner);
        ks_trial_release(task->default_trial);
    }
    free(run->tasks);
    free(run->queue);
    free(run->trials);
    ksi_hash_map_clear(&run->binaries);
    free(run->counters_note);
    ksi_trial_log_close(run->log);
    ksi_recording_release(run->logged);
    ksi_index_release(run->records);
    ks_results_release(run->results);
    ks_selector_release(run->selector);
    ks_collector_release(run->collector);
    free(run);
}
