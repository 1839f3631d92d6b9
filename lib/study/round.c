#include "study/round.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/ranking.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/provenance.h"
#include "model/space.h"
#include "signals/collector.h"

/* Of one strategy, for one problem. */
typedef struct decision {
    ks_config config;
    int64_t benchmarks, failures, bottlenecks[KSI_BOTTLENECK_COUNT];
    json_t *json; /* in the round's searches */
} decision;

typedef struct round_state {
    ksi_campaign *campaign;
    size_t number;
    const ks_budget *budget;
    const char *budget_label;
    json_int_t seed;

    decision *decisions; /* a row of problems for each strategy */
    json_t *searches;
    ksi_stored_set leaders;

    char task[256];
    decision *row;     /* of the strategy that is tuning */
    ks_run_info spent; /* by it */
} round_state;

static bool may_go_on(const round_state *round)
{
    const ksi_campaign *campaign = round->campaign;
    return !campaign->options.progress ||
           campaign->options.progress(campaign->options.user, campaign->steps_done,
                                      campaign->step_count, round->task);
}

static ks_status fail_cancelled(void)
{
    return ksi_fail(KS_ERROR_CANCELLED, "the run was cancelled; run it again to resume");
}

static ks_status begin_step(round_state *round, const char *what)
{
    snprintf(round->task, sizeof round->task, "budget %s, seed %lld: %.128s", round->budget_label,
             (long long)round->seed, what);
    return may_go_on(round) ? KS_OK : fail_cancelled();
}

static decision *decision_for(const round_state *round, const ks_trial *trial)
{
    size_t index = 0;
    while (!ksi_problem_equal(&round->campaign->problems[index], &trial->problem))
        index++;
    return &round->row[index];
}

/* Trials are counted as they come, since a search in which every one fails leaves no run. */
static bool count_trial(void *user, const ks_run *run, const ks_trial *trial)
{
    round_state *round = user;
    decision *counted = decision_for(round, trial);
    counted->benchmarks++;
    counted->failures += trial->outcome != KS_OUTCOME_OK;
    round->spent = *ks_run_get_info(run);
    if (!may_go_on(round))
        round->spent.stop = KS_STOP_CANCELLED;
    return round->spent.stop != KS_STOP_CANCELLED;
}

static ks_budget budget_of(const round_state *round, const ksi_contender *contender)
{
    const ks_budget *each = round->budget;
    int64_t count = (int64_t)round->campaign->calibration_count;
    ks_budget budget = {KS_BUDGET_INIT,
                        .profiles = contender->without_profiles ? 0 : count * each->profiles};
    if (!contender->exhaustive) {
        budget.benchmarks = count * each->benchmarks;
        budget.compiles = count * each->compiles;
        budget.seconds = (double)count * each->seconds;
    }
    return budget;
}

/* *run stays NULL if no candidate worked. */
static ks_status tune(round_state *round, size_t strategy, ks_results *results, ks_run **run)
{
    ksi_campaign *campaign = round->campaign;
    const ksi_contender *contender = &campaign->experiment->contenders[strategy];
    char log[PATH_MAX];
    KSI_TRY(ksi_log_path(&campaign->folder, round->number, strategy, log));

    /* Replaying again is free, and leaves the same files as an unbroken run. */
    if (campaign->collector->replaying && unlink(log) != 0 && errno != ENOENT)
        return ksi_fail_errno("replace", log);

    ks_budget budget = budget_of(round, contender);
    const ks_tune_options options = {
        KS_TUNE_OPTIONS_INIT,
        .problems = campaign->calibration,
        .problem_count = campaign->calibration_count,
        .selector = contender->selector,
        .baseline = contender->baseline,
        .budget = &budget,
        .seed = (uint64_t)round->seed,
        .results = results,
        .log = log,
        .progress = count_trial,
        .user = round,
    };
    round->spent = (ks_run_info){0};
    ks_status status = ks_tune(campaign->collector, &options, run);
    if (round->spent.stop == KS_STOP_CANCELLED)
        return fail_cancelled();
    if (status == KS_ERROR_BUDGET || (status == KS_ERROR_NOT_FOUND && round->spent.benchmarks)) {
        ksi_log(KS_LOG_WARNING, "%s: %s", round->task, ks_last_error());
        round->spent.counters_note = NULL; /* it was the run's */
        return KS_OK;
    }
    KSI_TRY(status);

    round->spent = *ks_run_get_info(*run);
    for (size_t i = 0; i < ks_run_trial_count(*run); i++) {
        const ks_trial *trial = ks_run_trial(*run, i);
        decision_for(round, trial)->bottlenecks[trial->bottleneck]++;
    }
    return KS_OK;
}

static void explain(ksi_text *reason, const ks_choice_info *choice, const ks_trial *winner)
{
    if (winner) {
        ksi_text_printf(reason, "won the search, where it was tried as: %s",
                        ks_trial_reason(winner));
    } else if (choice->record_problem) {
        ksi_text_printf(reason, "a leader of ");
        ksi_problem_print(reason, choice->record_problem);
        ksi_text_printf(reason, " on %s", choice->record_gpu);
    } else {
        ksi_text_printf(reason, "no result serves this problem");
    }
}

static json_t *bottlenecks_to_json(const decision *made)
{
    json_t *json = json_object();
    for (ks_bottleneck kind = KS_BOTTLENECK_UNKNOWN + 1; (int)kind < KSI_BOTTLENECK_COUNT; kind++)
        if (made->bottlenecks[kind])
            ksi_json_put(&json, ks_bottleneck_name(kind), json_integer(made->bottlenecks[kind]));
    return json;
}

/* A problem that was not tuned gets what a host would get from the strategy's results. */
static ks_status decide(round_state *round, size_t problem, const ks_results *results,
                        const ks_trial *winner, json_t *decisions)
{
    const ksi_campaign *campaign = round->campaign;
    ks_choice *choice;
    KSI_TRY(ks_results_choose(results, campaign->collector->device, &campaign->problems[problem],
                              SIZE_MAX, &choice));
    const ks_choice_info *info = ks_choice_get_info(choice);
    decision *made = &round->row[problem];
    made->config = winner ? winner->config : *info->config;

    ksi_text reason = {0};
    explain(&reason, info, winner);
    made->json =
        json_pack("{ss so ss ss sI sI so}", "problem",
                  ksi_item_text(campaign->folder.problems, problem, "problem"), "config",
                  ksi_config_to_json(&made->config), "origin",
                  winner ? "search" : ks_origin_name(info->origin), "reason",
                  reason.failed ? NULL : reason.data, "benchmarks", (json_int_t)made->benchmarks,
                  "failures", (json_int_t)made->failures, "bottlenecks", bottlenecks_to_json(made));
    free(reason.data);
    ks_choice_release(choice);
    return json_array_append_new(decisions, made->json) == 0 ? KS_OK : ksi_out_of_memory();
}

/* What a resumed search spent on its logged trials is not known, and a replay takes no time. */
static json_t *search_to_json(const round_state *round, size_t strategy)
{
    const ks_run_info *spent = &round->spent;
    bool timed = !spent->resumed && !round->campaign->collector->replaying;
    return json_pack("{ss sI so so sI ss* s[]}", "strategy",
                     round->campaign->experiment->contenders[strategy].label, "profiles",
                     (json_int_t)spent->profiles, "compiles",
                     spent->resumed ? json_null() : json_integer(spent->compiles), "seconds",
                     ksi_json_number(timed ? spent->seconds : NAN), "resumed",
                     (json_int_t)spent->resumed, "counters_note", spent->counters_note,
                     "decisions");
}

static ks_status decide_all(round_state *round, size_t strategy, const ks_results *results,
                            const ks_run *run)
{
    const ksi_campaign *campaign = round->campaign;
    json_t *search = search_to_json(round, strategy);
    if (json_array_set_new(round->searches, strategy, search) != 0)
        return ksi_out_of_memory();
    for (size_t i = 0, tuned = 0; i < campaign->folder.problem_count; i++) {
        bool was_tuned = campaign->calibration[tuned] == &campaign->problems[i];
        const ks_trial *winner = was_tuned ? ks_run_best(run, tuned++) : NULL;
        KSI_TRY(decide(round, i, results, winner, json_object_get(search, "decisions")));
    }
    return KS_OK;
}

/* Each strategy has results of its own, so none learns from another. */
static ks_status run_strategy(round_state *round, size_t strategy)
{
    ksi_campaign *campaign = round->campaign;
    KSI_TRY(begin_step(round, campaign->experiment->contenders[strategy].label));
    round->row = &round->decisions[strategy * campaign->folder.problem_count];

    bool shipped = json_is_true(json_object_get(campaign->folder.manifest, "shipped_results"));
    ks_results *results;
    ks_run *run = NULL;
    KSI_TRY(ks_results_open(
        &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .without_shipped = !shipped}, &results));
    ks_status status = tune(round, strategy, results, &run);
    if (status == KS_OK)
        status = decide_all(round, strategy, results, run);
    ks_run_release(run);
    ks_results_release(results);
    campaign->steps_done++;
    return status;
}

/* The distinct choices for one problem, and its default. */
typedef struct field {
    ks_space *recorded; /* NULL if live */
    const ks_config *configs[KSI_MAX_STRATEGIES + 1];
    ks_trial *trials[KSI_MAX_STRATEGIES + 1];
    size_t count;
} field;

static size_t place_of(const field *race, const ks_config *config)
{
    size_t place = 0;
    while (place < race->count && !ksi_config_equal(race->configs[place], config))
        place++;
    return place;
}

static void enter(field *race, const ks_config *config)
{
    size_t index;
    bool measurable = !race->recorded || ks_space_find(race->recorded, config, &index) == KS_OK;
    if (measurable && place_of(race, config) == race->count)
        race->configs[race->count++] = config;
}

/* NULL if it was not entered. */
static const ks_trial *trial_of(const field *race, const ks_config *config)
{
    size_t place = place_of(race, config);
    return place < race->count ? race->trials[place] : NULL;
}

static double time_of(const ks_trial *trial)
{
    return trial && trial->outcome == KS_OUTCOME_OK ? trial->time_us : NAN;
}

static ks_status keep_leaders(round_state *round, const ks_problem *problem, const field *race)
{
    const ks_collector *collector = round->campaign->collector;
    ksi_leader leaders[KSI_MAX_LEADERS];
    double times[KSI_MAX_LEADERS];
    size_t count = 0;
    for (size_t i = 0; i < race->count; i++) {
        const ks_trial *trial = race->trials[i];
        ksi_leader leader = {trial->config, trial->time_us, trial->spread, trial->time_us};
        if (trial->outcome == KS_OUTCOME_OK)
            KSI_RANK(leaders, times, count, KSI_MAX_LEADERS, leader, leader.time_us);
    }
    if (count == 0)
        return KS_OK;
    const ksi_record record = {
        .problem = *problem,
        .gpu = collector->device->name,
        .capability = collector->device->info.capability,
        .sm_count = collector->device->info.sm_count,
        .source_hash = ksi_config_source_hash(&leaders[0].config, collector->source_hash),
        .method = collector->method,
        .leaders = leaders,
        .leader_count = count,
        .measured_at = ksi_collector_date(collector),
    };
    ksi_stored_record *entry;
    KSI_TRY(ksi_stored_from_record(&record, "memory", &entry));
    ks_status status = ksi_stored_set_put(&round->leaders, entry);
    ksi_stored_release(entry);
    return status;
}

/* Live, it is known where an exhaustive search took part. */
static double optimum_of(const round_state *round, size_t problem, const field *race)
{
    const ksi_campaign *campaign = round->campaign;
    double optimum = ks_collector_optimum_us(campaign->collector, &campaign->problems[problem]);
    for (size_t i = 0; i < campaign->folder.strategy_count; i++) {
        const decision *made = &round->decisions[i * campaign->folder.problem_count + problem];
        bool swept = campaign->experiment->contenders[i].exhaustive && made->benchmarks > 0;
        for (size_t j = 0; swept && j < race->count; j++)
            optimum = fmin(optimum, time_of(race->trials[j]));
    }
    return optimum;
}

static ks_status race_choices(round_state *round, size_t problem, field *race)
{
    const ksi_folder *folder = &round->campaign->folder;
    ks_collector *collector = round->campaign->collector;
    const ks_problem *posed = &round->campaign->problems[problem];
    if (collector->replaying)
        KSI_TRY(ks_collector_space(collector, posed, &race->recorded));

    /* Other tools' recordings name no default. */
    ks_config fallback = {0};
    if (ksi_collector_has_default(collector)) {
        KSI_TRY(ksi_config_default(collector->device, posed, &fallback));
        enter(race, &fallback);
    }
    for (size_t i = 0; i < folder->strategy_count; i++)
        enter(race, &round->decisions[i * folder->problem_count + problem].config);
    KSI_TRY(ks_collector_race(collector, posed, race->configs, race->count, race->trials));

    double optimum = optimum_of(round, problem, race);
    for (size_t i = 0; i < folder->strategy_count; i++) {
        const decision *made = &round->decisions[i * folder->problem_count + problem];
        const ks_trial *trial = trial_of(race, &made->config);
        json_t *measured = json_pack("{ss so so so}", "outcome",
                                     trial ? ks_outcome_name(trial->outcome) : "unrecorded",
                                     "time_us", ksi_json_number(time_of(trial)), "default_us",
                                     ksi_json_number(time_of(trial_of(race, &fallback))),
                                     "optimum_us", ksi_json_number(optimum));
        bool failed = json_object_update(made->json, measured) != 0;
        json_decref(measured);
        if (failed)
            return ksi_out_of_memory();
    }
    return keep_leaders(round, posed, race);
}

static ks_status race_all(round_state *round)
{
    ks_status status = KS_OK;
    for (size_t i = 0; status == KS_OK && i < round->campaign->folder.problem_count; i++) {
        KSI_TRY(begin_step(round, "racing the choices"));
        field race = {0};
        status = race_choices(round, i, &race);
        for (size_t j = 0; j < race.count; j++)
            ks_trial_release(race.trials[j]);
        ks_space_release(race.recorded);
    }
    round->campaign->steps_done++;
    return status;
}

static ks_status carry_out(round_state *round)
{
    const ksi_folder *folder = &round->campaign->folder;
    for (size_t i = 0; i < folder->strategy_count; i++)
        if (json_array_append_new(round->searches, json_null()) != 0)
            return ksi_out_of_memory();

    /* The first strategy finds the compile cache coldest, so they take turns at being first. */
    for (size_t i = 0; i < folder->strategy_count; i++)
        KSI_TRY(run_strategy(round, (round->number + i) % folder->strategy_count));
    KSI_TRY(race_all(round));

    char path[PATH_MAX];
    KSI_TRY(ksi_round_path(folder, round->number, "results.json", path));
    KSI_TRY(ksi_save_records(path, &round->leaders));
    KSI_TRY(ksi_round_path(folder, round->number, "decisions.json", path));
    return ksi_save_json(path, json_pack("{ss si ss sI sO}", "format", KSI_ROUND_FORMAT, "version",
                                         KSI_RUN_VERSION, "budget", round->budget_label, "seed",
                                         round->seed, "searches", round->searches));
}

ks_status ksi_round_run(ksi_campaign *campaign, size_t number)
{
    const ksi_folder *folder = &campaign->folder;
    size_t budget = number / folder->seed_count;
    round_state round = {
        .campaign = campaign,
        .number = number,
        .budget = &campaign->experiment->budgets[budget],
        .budget_label = ksi_item_text(folder->budgets, budget, "label"),
        .seed = json_integer_value(json_array_get(folder->seeds, number % folder->seed_count)),
        .decisions = calloc(folder->strategy_count * folder->problem_count, sizeof(decision)),
        .searches = json_array(),
    };
    ks_status status = round.decisions && round.searches ? carry_out(&round) : ksi_out_of_memory();
    ksi_stored_set_clear(&round.leaders);
    json_decref(round.searches);
    free(round.decisions);
    return status;
}
