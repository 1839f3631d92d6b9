#include "search/experience.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/ranking.h"
#include "model/config.h"
#include "model/problem.h"
#include "signals/collector.h"
#include "signals/units.h"

/* In doublings of a size. */
static const double other_gpu = 1.5, runner_up = 1;

enum { FEWEST_ATTEMPTS = 4, NEAREST_RECORDS = 8 };

/* Only so many of the run's latest searches are consulted, which keeps a run's cost linear. */
enum { REMEMBERED_SEARCHES = 128 };

/* A recording is of the same kernel if it has every parameter that there is a choice about. */
static bool fits(const ks_family *recorded, const ks_family *family)
{
    for (size_t i = 0; i < family->parameter_count; i++)
        if (family->parameters[i].value_count > 1 &&
            ksi_family_find_parameter(recorded, family->parameters[i].name) < 0)
            return false;
    return true;
}

/* Other tools do not name their sizes, so those of another family are matched by position. */
static double distance_between(const ks_problem *ours, const ks_problem *theirs)
{
    if (ours->family == theirs->family)
        return ksi_problem_distance(ours, theirs);
    ks_problem translated = *ours;
    for (size_t i = 0; i < ours->family->size_count && i < theirs->family->size_count; i++)
        translated.size[i] = theirs->size[i];
    return ksi_problem_distance(ours, &translated);
}

size_t ksi_find_experience(const ksi_search *search, const ksi_recording *recordings,
                           ksi_experience found[KSI_MOST_EXPERIENCES])
{
    double distances[KSI_MOST_EXPERIENCES] = {0};
    size_t count = 0;
    for (const ksi_recording *recording = recordings; recording; recording = recording->next) {
        if (!fits(recording->family, search->problem->family)) {
            ksi_log(KS_LOG_WARNING, "a prior of %s is not used: it lacks parameters of %s",
                    recording->family->name, search->problem->family->name);
            continue;
        }
        bool same_gpu = recording->gpu_named &&
                        ksi_gpu_name_compare(recording->device->name, search->device->name) == 0;
        for (size_t i = 0; i < recording->problem_count; i++) {
            const ks_problem *problem = &recording->problems[i];
            double distance = distance_between(search->problem, problem) + !same_gpu * other_gpu;
            ksi_experience next = {recording->device, problem, distance, .recording = recording};
            KSI_RANK(found, distances, count, KSI_MOST_EXPERIENCES, next, next.distance);
        }
    }
    const ksi_search *earlier = search->earlier;
    for (int age = 0; earlier && age < REMEMBERED_SEARCHES; age++, earlier = earlier->earlier) {
        ksi_experience next = {earlier->device, earlier->problem,
                               ksi_problem_distance(search->problem, earlier->problem),
                               .earlier = earlier};
        if (earlier->attempt_count >= FEWEST_ATTEMPTS)
            KSI_RANK(found, distances, count, KSI_MOST_EXPERIENCES, next, next.distance);
    }
    return count;
}

/* `parameters` has the place of each of our parameters among theirs, or -1. */
static bool translate(const ks_config *theirs, const int *parameters, ks_config *ours)
{
    for (size_t i = 0; i < ours->family->parameter_count; i++) {
        const ks_parameter *parameter = &ours->family->parameters[i];
        int index = 0;
        if (theirs->family == ours->family)
            index = theirs->index[i];
        else if (parameter->value_count > 1)
            index = ksi_parameter_find_value(parameter,
                                             ksi_config_value(theirs, (size_t)parameters[i]));
        if (index < 0)
            return false;
        ours->index[i] = (uint16_t)index;
    }
    return true;
}

/* NaN if the trial does not tell. */
static double log_cost_of(const ks_trial *trial, ksi_measure measure, const ksi_method *method)
{
    if (measure == KSI_OBJECTIVE) {
        double log_cost = ksi_log_cost(ksi_cost(ksi_trial_score(trial, method), method));
        return trial->outcome == KS_OUTCOME_OK && !isfinite(log_cost) ? NAN : log_cost;
    }
    double shares[KSI_UNIT_COUNT];
    double busy_us =
        ksi_unit_shares(trial, shares) ? shares[ksi_busiest_unit(shares)] * trial->time_us : NAN;
    return busy_us > 0 ? log(busy_us) : NAN;
}

ks_status ksi_experience_samples(const ksi_search *search, const ksi_experience *experience,
                                 ksi_measure measure, ksi_sample **samples, size_t *count)
{
    const ks_family *family = search->problem->family;
    int parameters[KSI_MAX_PARAMETERS];
    for (size_t i = 0; i < family->parameter_count; i++)
        parameters[i] =
            ksi_family_find_parameter(experience->problem->family, family->parameters[i].name);

    *samples = NULL;
    *count = 0;
    const ksi_recording *recording = experience->recording;
    size_t capacity = 0;
    size_t total = recording ? recording->trial_count : experience->earlier->attempt_count;
    for (size_t i = 0; i < total; i++) {
        const ksi_recorded_trial *entry = recording ? &recording->trials[i] : NULL;
        if (entry && (&recording->problems[entry->problem] != experience->problem ||
                      (measure == KSI_OBJECTIVE && entry->phase != KSI_PHASE_SEARCH)))
            continue;
        const ks_trial *trial = entry ? entry->trial : experience->earlier->attempts[i].trial;
        ksi_sample sample = {{.family = family}, log_cost_of(trial, measure, search->method)};
        if (isnan(sample.log_cost) || !translate(&trial->config, parameters, &sample.config))
            continue;
        KSI_TRY(KSI_RESERVE(*samples, capacity, *count + 1));
        (*samples)[(*count)++] = sample;
    }
    return KS_OK;
}

size_t ksi_find_leaders(const ksi_search *search, ksi_past_leader found[KSI_MOST_LEADERS])
{
    double distances[KSI_MOST_LEADERS] = {0};
    size_t count = 0, gpus = search->records ? ksi_index_gpu_count(search->records) : 0;
    for (size_t gpu = 0; gpu < gpus; gpu++) {
        ksi_neighbor neighbors[NEAREST_RECORDS];
        size_t near = ksi_index_nearest(search->records, gpu, search->problem, NULL, NULL,
                                        neighbors, NEAREST_RECORDS);
        for (size_t i = 0; i < near; i++) {
            const ksi_record *record = neighbors[i].record;
            double distance =
                neighbors[i].distance + !ksi_record_is_of(record, search->device) * other_gpu;
            for (size_t j = 0; j < record->leader_count; j++) {
                ksi_past_leader next = {&record->leaders[j].config,
                                        distance + (double)j * runner_up};
                KSI_RANK(found, distances, count, KSI_MOST_LEADERS, next, next.distance);
            }
        }
    }
    const ksi_search *earlier = search->earlier;
    for (int age = 0; earlier && age < REMEMBERED_SEARCHES; age++, earlier = earlier->earlier) {
        if (earlier->best == KSI_ABSENT)
            continue;
        ksi_past_leader next = {&earlier->attempts[earlier->best].trial->config,
                                ksi_problem_distance(search->problem, earlier->problem)};
        KSI_RANK(found, distances, count, KSI_MOST_LEADERS, next, next.distance);
    }
    return count;
}
