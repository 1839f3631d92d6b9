#include "logs/recording.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "model/config.h"
#include "model/problem.h"

const char *const ksi_phase_names[KSI_PHASE_RACE + 1] = {"search", "profile", "race"};

static uint64_t hash_of(const ks_problem *problem)
{
    uint64_t hash = ksi_hash(KSI_HASH_START, problem->size, sizeof problem->size);
    return ksi_hash(hash, problem->trait, sizeof problem->trait);
}

/* The index of a problem's last trial, from which `previous` leads to the others; or KSI_ABSENT. */
static size_t last_trial_of(const ksi_recording *recording, const ks_problem *problem)
{
    size_t last = ksi_hash_map_get(&recording->last_trials, hash_of(problem));
    bool found =
        last != SIZE_MAX && ksi_problem_equal(&recording->trials[last].trial->problem, problem);
    return found ? last : KSI_ABSENT;
}

size_t ksi_recording_find_problem(const ksi_recording *recording, const ks_problem *problem)
{
    size_t last = last_trial_of(recording, problem);
    return last == KSI_ABSENT ? recording->problem_count : recording->trials[last].problem;
}

ks_status ksi_recording_add(ksi_recording *recording, ks_trial *trial, ksi_phase phase, int64_t at)
{
    size_t problem = ksi_recording_find_problem(recording, &trial->problem);
    size_t previous = last_trial_of(recording, &trial->problem);
    ks_status status = KSI_RESERVE(recording->problems, recording->problem_capacity, problem + 1);
    if (status == KS_OK)
        status =
            KSI_RESERVE(recording->trials, recording->trial_capacity, recording->trial_count + 1);
    if (status == KS_OK)
        status = ksi_hash_map_put(&recording->last_trials, hash_of(&trial->problem),
                                  recording->trial_count);
    if (status != KS_OK) {
        ks_trial_release(trial);
        return status;
    }
    if (problem == recording->problem_count)
        recording->problems[recording->problem_count++] = trial->problem;
    recording->trials[recording->trial_count++] =
        (ksi_recorded_trial){trial, phase, problem, at, previous};
    return KS_OK;
}

static ks_status recorded_space(const ksi_recording *recording, size_t last, ks_space **space)
{
    ks_config *configs = NULL;
    size_t count = 0, capacity = 0;
    ks_status status = KS_OK;
    for (size_t i = last; i != KSI_ABSENT && status == KS_OK; i = recording->trials[i].previous) {
        const ksi_recorded_trial *entry = &recording->trials[i];
        if (entry->phase != KSI_PHASE_SEARCH ||
            ksi_config_why_illegal(recording->device, &entry->trial->problem,
                                   &entry->trial->config))
            continue;
        status = KSI_RESERVE(configs, capacity, count + 1);
        if (status == KS_OK)
            configs[count++] = entry->trial->config;
    }
    if (status == KS_OK)
        status = ksi_space_from_configs(recording->family, configs, count, space);
    free(configs);
    return status;
}

ks_status ksi_lookup_fill(const ksi_recording *recording, const ks_problem *problem,
                          ksi_lookup *lookup)
{
    *lookup = (ksi_lookup){0};
    size_t last = last_trial_of(recording, problem);
    KSI_TRY(recorded_space(recording, last, &lookup->space));
    lookup->timed = calloc(lookup->space->count + 1, sizeof(ks_trial *));
    lookup->profiled = calloc(lookup->space->count + 1, sizeof(ks_trial *));
    if (!lookup->timed || !lookup->profiled)
        return ksi_out_of_memory();

    for (size_t i = last; i != KSI_ABSENT; i = recording->trials[i].previous) {
        const ksi_recorded_trial *entry = &recording->trials[i];
        if (entry->phase == KSI_PHASE_RACE)
            continue;
        size_t index = ksi_space_find(lookup->space, &entry->trial->config);
        if (index == KSI_ABSENT)
            continue;
        if (entry->phase == KSI_PHASE_SEARCH && !lookup->timed[index])
            lookup->timed[index] = entry->trial;
        if ((entry->phase == KSI_PHASE_PROFILE || ksi_trial_has_counters(entry->trial)) &&
            !lookup->profiled[index])
            lookup->profiled[index] = entry->trial;
    }
    return KS_OK;
}

void ksi_lookup_clear(ksi_lookup *lookup)
{
    ks_space_release(lookup->space);
    free(lookup->timed);
    free(lookup->profiled);
    *lookup = (ksi_lookup){0};
}

const ks_trial *ksi_lookup_find(const ksi_lookup *lookup, const ks_config *config, ksi_phase phase)
{
    size_t index = lookup->space ? ksi_space_find(lookup->space, config) : KSI_ABSENT;
    if (index == KSI_ABSENT)
        return NULL;
    return phase == KSI_PHASE_PROFILE ? lookup->profiled[index] : lookup->timed[index];
}

void ksi_recording_release(ksi_recording *recording)
{
    while (recording) {
        ksi_recording *next = recording->next;
        for (size_t i = 0; i < recording->trial_count; i++)
            ks_trial_release(recording->trials[i].trial);
        free(recording->trials);
        free(recording->problems);
        ksi_hash_map_clear(&recording->last_trials);
        json_decref(recording->header);
        ks_device_release(recording->device);
        ks_family_release(recording->family);
        free(recording);
        recording = next;
    }
}
