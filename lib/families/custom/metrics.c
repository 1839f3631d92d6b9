/* Derived metrics. In them, a name that is no parameter or size is one of the trial's signals. */
#include <math.h>
#include <stdlib.h>

#include "families/custom/family.h"
#include "model/trial.h"

typedef struct scope {
    ksi_custom_family *custom;
    ksi_metric *metric;
    ks_status status;
} scope;

static int resolve(void *user, const char *name)
{
    scope *names = user;
    ksi_custom_family *custom = names->custom;
    int slot = ksi_custom_find_slot(custom, name);
    if (slot >= 0)
        return slot;

    size_t index = 0;
    while (index < custom->metric_signal_count && strcmp(custom->metric_signals[index], name) != 0)
        index++;
    if (index == custom->metric_signal_count) {
        if (index == KSI_MAX_METRIC_SIGNALS)
            names->status = KS_ERROR_LIMIT;
        else if (ksi_copy_string(name, &custom->metric_signals[index]) != KS_OK)
            names->status = KS_ERROR_MEMORY;
        if (names->status != KS_OK)
            return -1;
        custom->metric_signal_count++;
    }
    names->metric->signals |= UINT64_C(1) << index;
    return KSI_SLOT_SIGNALS + (int)index;
}

ks_status ksi_custom_read_metrics(ksi_custom_family *custom)
{
    const char *name;
    json_t *text;
    json_object_foreach (json_object_get(custom->json, "metrics"), name, text) {
        scope names = {custom, &custom->metrics[custom->metric_count++], KS_OK};
        names.metric->name = name;
        ks_status status = ksi_expression_compile(json_string_value(text), resolve, &names,
                                                  &names.metric->expression);
        if (names.status == KS_ERROR_LIMIT)
            return ksi_fail(KS_ERROR_LIMIT, "metrics can read at most %d signals",
                            KSI_MAX_METRIC_SIGNALS);
        KSI_TRY(names.status == KS_OK ? status : ksi_out_of_memory());
    }
    return KS_OK;
}

/* Gives the name of a signal that the trial lacks, or NULL. */
static const char *bind_signals(const ksi_custom_family *custom, const ksi_metric *metric,
                                const ks_trial *trial, ksi_datum *variables)
{
    for (size_t i = 0; i < custom->metric_signal_count; i++) {
        if (!(metric->signals >> i & 1))
            continue;
        double value = ks_trial_signal(trial, custom->metric_signals[i]);
        if (isnan(value))
            return custom->metric_signals[i];
        variables[KSI_SLOT_SIGNALS + i] = (ksi_datum){KSI_DATUM_REAL, .real = value};
    }
    return NULL;
}

/* A metric that has no value for this trial, as when it divides by zero, is left out. */
static ks_status add_metric(const ksi_metric *metric, const ksi_datum *variables, ks_trial *trial)
{
    ks_value value;
    ks_status status = ksi_expression_value(metric->expression, variables, &value);
    if (status == KS_ERROR_MEMORY)
        return status;
    if (status != KS_OK)
        ksi_log(KS_LOG_WARNING, "the metric %s is left out: %s", metric->name, ks_last_error());
    return ks_trial_set_signal(trial, metric->name,
                               status == KS_OK ? ksi_value_number(&value) : NAN);
}

ks_status ksi_custom_derive(ks_trial *trial)
{
    const ksi_custom_family *custom = ksi_custom(trial->problem.family);
    ksi_datum variables[KSI_SLOT_SIGNALS + KSI_MAX_METRIC_SIGNALS];
    ksi_custom_bind(&trial->problem, &trial->config, variables);

    /* A metric may read another, whatever their order: go round until none is added. */
    bool done[KSI_MAX_METRICS] = {false};
    for (bool progressed = true; progressed;) {
        progressed = false;
        for (size_t i = 0; i < custom->metric_count; i++) {
            if (done[i] || bind_signals(custom, &custom->metrics[i], trial, variables))
                continue;
            KSI_TRY(add_metric(&custom->metrics[i], variables, trial));
            done[i] = progressed = true;
        }
    }
    for (size_t i = 0; i < custom->metric_count; i++)
        if (!done[i] && ksi_is_first_warning(&custom->memory->warned_metrics, i))
            ksi_log(KS_LOG_WARNING,
                    "the metric %s is left out: %s is no parameter or size, and was not measured. "
                    "The time is time_us, power_w needs the option energy, and counters a profile",
                    custom->metrics[i].name,
                    bind_signals(custom, &custom->metrics[i], trial, variables));
    return KS_OK;
}
