/* Two revisions are raced as two candidates of one family, which passes each call on to the
 * revision that the configuration belongs to. So they share buffers and one interleaved race, and
 * the new one is checked against the old one's answer, not against its own. */
#include <math.h>
#include <stdlib.h>

#include <kernelselect/study.h>

#include "base/sized.h"
#include "base/table.h"
#include "model/config.h"
#include "model/problem.h"
#include "signals/collector.h"

enum { BEFORE, AFTER, REVISION_COUNT };

typedef struct pair_family {
    ks_family family; /* its own configurations stand for the old revision's */
    ksi_family_ops ops;
    const ks_family *revisions[REVISION_COUNT];
    const ks_device *device;

    ksi_reference_rule rule; /* names the old revision's reference for the current race */

    /* Of the latest test. */
    ks_status (*evaluate)(const ks_problem *, size_t buffer, bool expected, void *elements);
    ks_verify_fn *verify;
    void *verify_user;
} pair_family;

typedef struct heat {
    ks_trial *trials[REVISION_COUNT];
    bool unchanged;
    size_t order; /* in the workload */
} heat;

/* A problem and a configuration, as one revision knows them. */
typedef struct posed {
    ks_problem problem;
    ks_config config;
    const ksi_family_ops *ops;
} posed;

/* The revisions have the same sizes and traits. With no configuration, it is the old one's. */
static posed pose(const ks_problem *problem, const ks_config *config)
{
    const pair_family *pair = (const pair_family *)problem->family;
    posed own = {*problem, config ? *config : (ks_config){.family = problem->family}, NULL};
    if (own.config.family == problem->family)
        own.config.family = pair->revisions[BEFORE];
    own.problem.family = own.config.family;
    own.ops = own.config.family->ops;
    return own;
}

static const char *pass_why_illegal(const ks_device *device, const ks_problem *problem,
                                    const ks_config *config)
{
    posed own = pose(problem, config);
    return ksi_config_why_illegal(device, &own.problem, &own.config);
}

static ks_status pass_build(const ks_device *device, const ks_problem *problem,
                            const ks_config *config, ksi_build *build)
{
    posed own = pose(problem, config);
    return own.ops->build(device, &own.problem, &own.config, build);
}

static ks_status pass_test_launch(const ks_device *device, const ks_problem *problem,
                                  const ks_config *config, void *const *buffers, ksi_launch *launch)
{
    posed own = pose(problem, config);
    return own.ops->test_launch(device, &own.problem, &own.config, buffers, launch);
}

static ks_status pass_reference(const ks_problem *problem, void *const *buffers, ksi_build *build,
                                ksi_launch *launch)
{
    posed old = pose(problem, NULL);
    return old.ops->reference(&old.problem, buffers, build, launch);
}

/* Callbacks never see the pair. */
static bool pass_verify(void *user, const ks_problem *problem, const ks_config *config,
                        const void *const *before, const void *const *after)
{
    const pair_family *pair = user;
    posed old = pose(problem, NULL);
    return pair->verify(pair->verify_user, &old.problem, config, before, after);
}

static ks_status pass_evaluate(const ks_problem *problem, size_t buffer, bool expected,
                               void *elements)
{
    posed old = pose(problem, NULL);
    return ((const pair_family *)problem->family)
        ->evaluate(&old.problem, buffer, expected, elements);
}

static ks_status pass_test(const ks_problem *problem, ksi_test *test)
{
    pair_family *pair = (pair_family *)problem->family;
    posed old = pose(problem, NULL);
    KSI_TRY(old.ops->test(&old.problem, test));
    pair->evaluate = test->evaluate;
    pair->verify = test->verify;
    pair->verify_user = test->user;
    test->evaluate = pass_evaluate;
    test->verify = test->verify ? pass_verify : NULL;
    test->user = pair;
    return KS_OK;
}

static ks_outcome pass_measure(void *pair, ks_trial *trial, double *time_us)
{
    const ks_family *revision = trial->problem.family = trial->config.family;
    ks_outcome outcome = revision->measure(revision->measure_user, trial, time_us);
    trial->problem.family = pair;
    return outcome;
}

static ks_status pair_up(const ks_family *before, const ks_family *after, const ks_device *device,
                         pair_family *pair)
{
    bool alike = before->size_count == after->size_count && before->traits == after->traits &&
                 before->argument_count == after->argument_count &&
                 !before->measure == !after->measure && !before->ops->build == !after->ops->build;
    for (size_t i = 0; alike && i < before->size_count; i++)
        alike = strcmp(before->sizes[i].name, after->sizes[i].name) == 0;
    if (!alike)
        return ksi_fail(KS_ERROR_ARGUMENT, "the revisions must have the same sizes and arguments");

    *pair = (pair_family){.revisions = {before, after}, .device = device};
    pair->family = (ks_family){
        .ops = &pair->ops,
        .name = before->name,
        .parameters = before->parameters,
        .parameter_count = before->parameter_count,
        .sizes = before->sizes,
        .size_count = before->size_count,
        .traits = before->traits,
        .trait_count = before->trait_count,
        .argument_count = before->argument_count,
        .reference_rule = before->reference_rule ? &pair->rule : NULL,
        .measure = before->measure ? pass_measure : NULL,
        .measure_user = &pair->family,
    };
    if (before->ops->build)
        pair->ops = (ksi_family_ops){.why_illegal = pass_why_illegal,
                                     .build = pass_build,
                                     .test = pass_test,
                                     .test_launch = pass_test_launch,
                                     .reference = pass_reference};
    return KS_OK;
}

/* The new revision runs on the old one's buffers, which must be what it expects. */
static ks_status check_buffers(const heat *race)
{
    ksi_test tests[REVISION_COUNT] = {0};
    for (size_t i = 0; i < REVISION_COUNT; i++) {
        posed own = pose(&race->trials[i]->problem, &race->trials[i]->config);
        if (own.ops->test)
            KSI_TRY(own.ops->test(&own.problem, &tests[i]));
    }
    for (size_t i = 0; i < tests[AFTER].buffer_count; i++) {
        const ksi_buffer *old = &tests[BEFORE].buffers[i], *new = &tests[AFTER].buffers[i];
        if (old->role != new->role || old->dtype != new->dtype || old->count != new->count)
            return ksi_fail(KS_ERROR_ARGUMENT,
                            "the argument %s differs between the revisions in kind, type or count",
                            new->name);
    }
    return KS_OK;
}

static ks_status enter(const pair_family *pair, size_t revision, const ks_problem *problem,
                       const ks_results *results, ks_trial **trial)
{
    ks_problem own = *problem, shared = *problem;
    own.family = pair->revisions[revision];
    shared.family = &pair->family;
    ks_config config;
    if (results) {
        ks_choice *choice;
        KSI_TRY(ks_results_choose(results, pair->device, &own, SIZE_MAX, &choice));
        config = *ks_choice_get_info(choice)->config;
        ks_choice_release(choice);
    } else {
        KSI_TRY(ksi_config_default(pair->device, &own, &config));
    }
    return ksi_trial_create(&shared, &config, trial);
}

static ks_status name_reference(pair_family *pair, const ks_trial *trial)
{
    posed old = pose(&trial->problem, &trial->config);
    if (!pair->family.reference_rule)
        return KS_OK;
    KSI_TRY(ksi_reference_for(pair->device, &old.problem, &old.config, &pair->rule.named));
    pair->rule.named.family = &pair->family;
    pair->rule.kernel = old.problem.family->reference_rule->kernel;
    return KS_OK;
}

static ks_status run_heat(ks_collector *collector, const ks_problem *problem,
                          const ks_results *results, heat *race)
{
    pair_family *pair = (pair_family *)collector->family;
    for (size_t i = 0; i < REVISION_COUNT; i++)
        KSI_TRY(enter(pair, i, problem, results, &race->trials[i]));
    KSI_TRY(check_buffers(race));
    KSI_TRY(name_reference(pair, race->trials[BEFORE]));

    const ksi_compile_limits unlimited = {.deadline = INFINITY, .most = INT64_MAX};
    size_t done;
    int64_t compiles = 0;
    KSI_TRY(ksi_collector_compile(collector, race->trials, REVISION_COUNT, &unlimited, &done,
                                  &compiles));
    ks_trial *old = race->trials[BEFORE], *new = race->trials[AFTER];
    if (old->outcome != KS_OUTCOME_OK)
        return ksi_fail(KS_ERROR_COMPILE, "the old revision cannot run: %s", ks_trial_failure(old));

    race->unchanged = old->launch_hash && old->launch_hash == new->launch_hash;
    bool both = !race->unchanged && new->outcome == KS_OUTCOME_OK;
    KSI_TRY(ksi_collector_race(collector, race->trials, both ? REVISION_COUNT : 1));
    return race->unchanged ? ksi_trial_adopt(new, old) : KS_OK;
}

static const ks_trial *first_failed(const heat *race)
{
    for (size_t i = 0; i < REVISION_COUNT; i++)
        if (race->trials[i]->outcome != KS_OUTCOME_OK)
            return race->trials[i];
    return NULL;
}

static double ratio_of(const heat *race)
{
    return first_failed(race) ? INFINITY
                              : race->trials[AFTER]->time_us / race->trials[BEFORE]->time_us;
}

static int slowest_first(const void *a, const void *b)
{
    const heat *x = a, *y = b;
    double left = ratio_of(x), right = ratio_of(y);
    return left != right ? (left < right) - (left > right)
                         : (x->order > y->order) - (x->order < y->order);
}

static void add_row(ksi_table *table, const heat *race)
{
    const ks_trial *old = race->trials[BEFORE], *new = race->trials[AFTER];
    const ks_trial *failed = first_failed(race);
    ksi_text text = {0};
    ksi_problem_print(&text, &old->problem);
    ksi_table_take(table, &text);
    ksi_table_number(table, old->time_us, 2);
    ksi_table_number(table, new->time_us, 2);
    ksi_table_number(table, ratio_of(race), 3);
    ksi_table_number(table, failed ? NAN : fmax(old->spread, new->spread), 3);
    ksi_table_text(table, failed            ? ks_outcome_name(failed->outcome)
                          : race->unchanged ? "unchanged"
                                            : "ok");
    ksi_config_print(&text, &new->config);
    ksi_table_take(table, &text);
    if (failed)
        ksi_text_printf(&text, "%s: %s", failed == old ? "before" : "after",
                        ks_trial_failure(failed));
    else if (ks_config_id(&old->config) != ks_config_id(&new->config)) {
        ksi_text_printf(&text, "before: ");
        ksi_config_print(&text, &old->config);
    }
    ksi_table_take(table, &text);
}

static ks_status print_heats(heat *heats, size_t count, ks_format format, char **text)
{
    static const char *const columns[] = {"problem", "before_us", "after_us", "time_ratio",
                                          "spread",  "outcome",   "config",   "note"};
    ksi_table table = {.columns = columns, .column_count = KSI_COUNT(columns)};
    qsort(heats, count, sizeof *heats, slowest_first);
    for (size_t i = 0; i < count; i++)
        add_row(&table, &heats[i]);
    return ksi_table_to_string(&table, format, text);
}

static ks_status run_heats(ks_collector *collector, const ks_problem *const *problems, size_t count,
                           const ks_revision_options *options, heat *heats)
{
    for (size_t i = 0; i < count; i++) {
        char *task;
        KSI_TRY(ks_problem_text(problems[i], &task));
        heats[i].order = i;
        ks_status status = options->progress && !options->progress(options->user, i, count, task)
                               ? ksi_fail(KS_ERROR_CANCELLED, "the race was cancelled")
                               : run_heat(collector, problems[i], options->results, &heats[i]);
        if (status != KS_OK)
            ksi_prefix_message("%s", task);
        free(task);
        KSI_TRY(status);
    }
    return KS_OK;
}

static ks_status race_over(pair_family *pair, const ks_problem *const *problems, size_t count,
                           const ks_revision_options *options, char **text, size_t *failures)
{
    ks_collector_options settings;
    KSI_TRY(KSI_READ_SIZED(&settings, options->collector));
    if (settings.isolate)
        return ksi_fail(KS_ERROR_UNSUPPORTED, "revisions are raced in this process, not isolated");
    settings.struct_size = sizeof settings;
    settings.objective = "time_us";
    settings.maximize = false;

    ks_collector *collector;
    KSI_TRY(ks_collector_create(&pair->family, pair->device, &settings, &collector));
    heat *heats = calloc(count + 1, sizeof *heats);
    ks_status status =
        heats ? run_heats(collector, problems, count, options, heats) : ksi_out_of_memory();
    if (status == KS_OK)
        status = print_heats(heats, count, options->format, text);
    for (size_t i = 0; failures && status == KS_OK && i < count; i++)
        *failures += first_failed(&heats[i]) != NULL;
    for (size_t i = 0; heats && i < count * REVISION_COUNT; i++)
        ks_trial_release(heats[i / REVISION_COUNT].trials[i % REVISION_COUNT]);
    free(heats);
    ks_collector_release(collector);
    return status;
}

static ks_status race_pair(pair_family *pair, const ks_revision_options *options, char **text,
                           size_t *failures)
{
    if (!options->workload) {
        ks_problem own;
        KSI_TRY(ksi_problem_parse(pair->revisions[BEFORE], "", &own));
        return race_over(pair, &(const ks_problem *){&own}, 1, options, text, failures);
    }
    ks_workload *workload;
    KSI_TRY(ks_workload_load(pair->revisions[BEFORE], options->workload, &workload));
    ks_status status = race_over(pair, ks_workload_problems(workload), ks_workload_count(workload),
                                 options, text, failures);
    ks_workload_release(workload);
    return status;
}

ks_status ks_study_race_revisions(const ks_family *before, const ks_family *after,
                                  const ks_revision_options *given, char **text, size_t *failures)
{
    if (failures)
        *failures = 0;
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(before);
    KSI_REQUIRE(after);
    ks_revision_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    ks_device *current = NULL;
    if (!options.device)
        KSI_TRY(before->measure ? ks_device_host(&current)
                                : ks_device_open(KS_CURRENT_DEVICE, &current));
    pair_family pair;
    ks_status status = pair_up(before, after, current ? current : options.device, &pair);
    if (status == KS_OK)
        status = race_pair(&pair, &options, text, failures);
    ks_device_release(current);
    return status;
}
