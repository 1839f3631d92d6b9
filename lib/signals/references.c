#include "signals/references.h"

#include <stdlib.h>

#include "base/array.h"
#include "model/config.h"
#include "model/nearest.h"
#include "model/problem.h"

/* For one problem, and one set of values of the parameters on which the answer depends. */
typedef struct ksi_reference_choice {
    ks_problem problem;
    ks_config config;
    enum { UNTRIED, SOUND, BROKEN } state;
} choice;

static bool serves(const choice *chosen, const ks_trial *trial)
{
    const ks_family *family = trial->problem.family;
    for (size_t i = 0; i < family->parameter_count; i++)
        if (ksi_parameter_is_in(family->answer_depends_on, i) &&
            chosen->config.index[i] != trial->config.index[i])
            return false;
    return ksi_problem_equal(&chosen->problem, &trial->problem);
}

ks_status ksi_reference_for(const ks_device *device, const ks_problem *problem,
                            const ks_config *candidate, ks_config *config)
{
    const ks_family *family = problem->family;
    const ksi_reference_rule *rule = family->reference_rule;
    bool is_named = rule->named.family != NULL;
    *config = rule->named;
    if (!is_named)
        KSI_TRY(ksi_config_default(device, problem, config));
    for (size_t i = 0; i < family->parameter_count; i++)
        if (ksi_parameter_is_in(family->answer_depends_on, i))
            config->index[i] = candidate->index[i];
    if (is_named && !family->answer_depends_on)
        return KS_OK;

    ks_problem posed = *problem;
    posed.family = config->family = rule->kernel ? rule->kernel : family;
    ks_status status = ksi_config_make_legal(device, &posed, family->answer_depends_on, 0, config);
    config->family = family;
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "the reference");
}

static ks_status find_choice(ksi_references *references, const ks_device *device,
                             const ks_trial *trial, choice **found)
{
    for (size_t i = references->count; i-- > 0;) {
        *found = &references->choices[i];
        if (serves(*found, trial))
            return KS_OK;
    }
    KSI_TRY(KSI_RESERVE(references->choices, references->capacity, references->count + 1));
    *found = &references->choices[references->count];
    const ksi_reference_rule *rule = trial->problem.family->reference_rule;
    **found =
        (choice){trial->problem, .state = rule->named.family || rule->kernel ? SOUND : UNTRIED};
    KSI_TRY(ksi_reference_for(device, &trial->problem, &trial->config, &(*found)->config));
    references->count++;
    return KS_OK;
}

static void announce_stand_in(const ks_trial *probe)
{
    ksi_text config = {0};
    ksi_config_print(&config, &probe->config);
    if (!config.failed)
        ksi_log(KS_LOG_WARNING,
                "%s: %s cannot be the reference (%s), so the next candidate that runs will be",
                probe->problem.family->name, config.data, ks_outcome_name(probe->outcome));
    free(config.data);
}

/* Runs the chosen configuration against itself. If it fails, so does a trial of it. */
static ks_status try_out(choice *chosen, ksi_source *source, ks_trial *trial)
{
    ks_trial *probe;
    KSI_TRY(ksi_trial_create(&chosen->problem, &chosen->config, &probe));
    probe->reference_config = chosen->config;
    ks_status status = source->ops->benchmark(source, probe, 0, NULL);
    if (status == KS_OK && probe->outcome != KS_OUTCOME_OK) {
        bool is_trial = ksi_config_equal(&chosen->config, &trial->config);
        if (is_trial)
            status = ksi_trial_adopt(trial, probe);
        else
            announce_stand_in(probe);
    }
    if (status == KS_OK)
        chosen->state = probe->outcome == KS_OUTCOME_OK ? SOUND : BROKEN;
    ks_trial_release(probe);
    return status;
}

ks_status ksi_assign_reference(ksi_references *references, ksi_source *source,
                               const ks_device *device, ks_trial *trial)
{
    if (!trial->problem.family->reference_rule)
        return KS_OK;
    choice *chosen;
    KSI_TRY(find_choice(references, device, trial, &chosen));
    if (chosen->state == UNTRIED)
        KSI_TRY(try_out(chosen, source, trial));
    if (chosen->state == BROKEN && trial->outcome == KS_OUTCOME_OK) {
        chosen->config = trial->config;
        KSI_TRY(try_out(chosen, source, trial));
    }
    trial->reference_config = chosen->config;
    return KS_OK;
}
