#include "model/trial.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/numbers.h"
#include "model/cause.h"
#include "model/config.h"
#include "model/problem.h"

static const char *const outcome_names[] = {
    [KS_OUTCOME_OK] = "ok",
    [KS_OUTCOME_ILLEGAL] = "illegal",
    [KS_OUTCOME_COMPILE_FAILED] = "compile_failed",
    [KS_OUTCOME_PRUNED] = "pruned",
    [KS_OUTCOME_LAUNCH_FAILED] = "launch_failed",
    [KS_OUTCOME_WRONG] = "wrong",
    [KS_OUTCOME_FAULTED] = "faulted",
    [KS_OUTCOME_TIMED_OUT] = "timed_out",
};

static const char *const bottleneck_names[] = {
    [KS_BOTTLENECK_UNKNOWN] = "unknown",     [KS_BOTTLENECK_COMPUTE] = "compute",
    [KS_BOTTLENECK_BANDWIDTH] = "bandwidth", [KS_BOTTLENECK_LATENCY] = "latency",
    [KS_BOTTLENECK_OCCUPANCY] = "occupancy", [KS_BOTTLENECK_BANK_CONFLICTS] = "bank_conflicts",
    [KS_BOTTLENECK_IDLE_SMS] = "idle_sms",   [KS_BOTTLENECK_LAUNCH_OVERHEAD] = "launch_overhead",
};

static const char *const reference_names[] = {
    [KS_REFERENCE_UNKNOWN] = "unknown",   [KS_REFERENCE_NONE] = "none",
    [KS_REFERENCE_ITSELF] = "itself",     [KS_REFERENCE_CONFIG] = "config",
    [KS_REFERENCE_KERNEL] = "kernel",     [KS_REFERENCE_DATA] = "data",
    [KS_REFERENCE_CALLBACK] = "callback",
};

const char *ks_reference_name(ks_reference reference)
{
    return KSI_NAME(reference_names, reference);
}

const char *ks_outcome_name(ks_outcome outcome)
{
    return KSI_NAME(outcome_names, outcome);
}

const char *ks_bottleneck_name(ks_bottleneck bottleneck)
{
    return KSI_NAME(bottleneck_names, bottleneck);
}

ks_status ksi_trial_create(const ks_problem *problem, const ks_config *config, ks_trial **trial)
{
    *trial = malloc(sizeof **trial);
    if (!*trial)
        return ksi_out_of_memory();
    **trial = (ks_trial){.problem = *problem, .config = *config, .time_us = NAN, .spread = NAN};
    ksi_retain(problem->family);
    return KS_OK;
}

static ks_status keep_if_ok(ks_status status, ks_trial **trial)
{
    if (status != KS_OK) {
        ks_trial_release(*trial);
        *trial = NULL;
    }
    return status;
}

static void keep_samples(ks_trial *trial, const double *samples_us, size_t count)
{
    free(trial->samples_us);
    trial->samples_us = count ? calloc(count, sizeof *samples_us) : NULL;
    trial->sample_count = trial->samples_us ? count : 0;
    if (trial->samples_us)
        memcpy(trial->samples_us, samples_us, count * sizeof *samples_us);
}

static ks_status copy_findings(const ks_trial *from, ks_trial *to)
{
    KSI_TRY(ksi_trial_fail(to, from->outcome, from->failure));
    KSI_TRY(ksi_trial_set_reference(to, from->reference, from->reference_text));
    keep_samples(to, from->samples_us, from->sample_count);
    to->bottleneck = from->bottleneck;
    to->time_us = from->time_us;
    to->spread = from->spread;
    to->launch_hash = from->launch_hash;
    for (size_t i = 0; i < from->signal_count; i++)
        KSI_TRY(ks_trial_set_signal(to, from->signals[i].name, from->signals[i].value));
    KSI_TRY(ksi_copy_string(from->reason, &to->reason));
    KSI_TRY(ksi_copy_string(from->advice, &to->advice));
    return ksi_copy_string(from->evidence, &to->evidence);
}

ks_status ksi_trial_copy(const ks_trial *trial, ks_trial **copy)
{
    KSI_TRY(ksi_trial_create(&trial->problem, &trial->config, copy));
    return keep_if_ok(copy_findings(trial, *copy), copy);
}

ks_status ksi_trial_fail(ks_trial *trial, ks_outcome outcome, const char *failure)
{
    trial->outcome = outcome;
    trial->time_us = trial->spread = NAN;
    trial->sample_count = 0;
    free(trial->failure);
    free(trial->cause);
    trial->cause = NULL;
    KSI_TRY(ksi_copy_string(failure, &trial->failure));
    return failure ? ksi_cause_of(failure, &trial->cause) : KS_OK;
}

ks_status ksi_trial_vet_time(ks_trial *trial, double time_us)
{
    if (time_us > 0 && isfinite(time_us))
        return KS_OK;
    ksi_set_message("its time was given as %g, which is no positive time", time_us);
    return ksi_trial_fail(trial, KS_OUTCOME_LAUNCH_FAILED, ks_last_error());
}

ks_status ksi_trial_set_reference(ks_trial *trial, ks_reference reference, const char *text)
{
    trial->reference = reference;
    free(trial->reference_text);
    return ksi_copy_string(text, &trial->reference_text);
}

void ksi_trial_set_time(ks_trial *trial, double *samples_us, size_t count)
{
    if (trial->outcome != KS_OUTCOME_OK)
        return;
    keep_samples(trial, samples_us, count);
    trial->time_us = ksi_quantile(samples_us, count, 0.5);
    double range = ksi_quantile(samples_us, count, 0.75) - ksi_quantile(samples_us, count, 0.25);
    trial->spread = range / trial->time_us;
}

bool ksi_is_counter(const char *signal)
{
    const char *counter = strstr(signal, "__");
    return counter && strchr(counter, '.');
}

bool ksi_trial_has_counters(const ks_trial *trial)
{
    for (size_t i = 0; i < trial->signal_count; i++)
        if (ksi_is_counter(trial->signals[i].name))
            return true;
    return false;
}

ks_status ksi_trial_adopt_signals(ks_trial *trial, const ks_trial *measured)
{
    for (size_t i = 0; i < measured->signal_count; i++) {
        const ksi_signal *signal = &measured->signals[i];
        if (isnan(ks_trial_signal(trial, signal->name)))
            KSI_TRY(ks_trial_set_signal(trial, signal->name, signal->value));
    }
    return KS_OK;
}

ks_status ksi_trial_adopt(ks_trial *trial, const ks_trial *measured)
{
    KSI_TRY(ksi_trial_adopt_signals(trial, measured));
    KSI_TRY(ksi_trial_set_reference(trial, measured->reference, measured->reference_text));
    trial->launch_hash = measured->launch_hash;
    if (measured->outcome != KS_OUTCOME_OK)
        return ksi_trial_fail(trial, measured->outcome, measured->failure);
    trial->time_us = measured->time_us;
    trial->spread = measured->spread;
    keep_samples(trial, measured->samples_us, measured->sample_count);
    return KS_OK;
}

/* A compiler's log quotes the user's source, which need not be UTF-8, and JSON must be. */
static json_t *text_to_json(const char *text)
{
    json_t *json = json_string(text);
    char *ascii;
    if (json || ksi_copy_string(text, &ascii) != KS_OK)
        return json;
    for (char *byte = ascii; *byte; byte++)
        if ((unsigned char)*byte >= 0x80)
            *byte = '?';
    json = json_string(ascii);
    free(ascii);
    return json;
}

json_t *ksi_trial_to_json(const ks_trial *trial)
{
    json_t *json = json_object();
    ksi_json_put(&json, "problem", ksi_problem_to_json(&trial->problem));
    ksi_json_put(&json, "config", ksi_config_to_json(&trial->config));
    ksi_json_put(&json, "outcome", json_string(ks_outcome_name(trial->outcome)));
    if (isfinite(trial->time_us))
        ksi_json_put(&json, "time_us", json_real(trial->time_us));
    if (isfinite(trial->spread))
        ksi_json_put(&json, "spread", json_real(trial->spread));
    if (trial->failure)
        ksi_json_put(&json, "failure", text_to_json(trial->failure));
    if (trial->cause)
        ksi_json_put(&json, "cause", text_to_json(trial->cause));
    if (trial->reference) {
        ksi_json_put(&json, "reference", json_string(ks_reference_name(trial->reference)));
        ksi_json_put(&json, "reference_text", text_to_json(ks_trial_reference_text(trial)));
    }
    if (trial->reason)
        ksi_json_put(&json, "reason", text_to_json(trial->reason));
    if (trial->evidence) {
        ksi_json_put(&json, "bottleneck", json_string(ks_bottleneck_name(trial->bottleneck)));
        ksi_json_put(&json, "evidence", text_to_json(trial->evidence));
    }
    if (trial->advice)
        ksi_json_put(&json, "advice", text_to_json(trial->advice));
    if (trial->launch_hash)
        ksi_json_put(&json, "launch_hash", ksi_json_hash(trial->launch_hash));
    if (trial->signal_count > 0) {
        json_t *signals = json_object();
        for (size_t i = 0; i < trial->signal_count; i++)
            ksi_json_put(&signals, trial->signals[i].name, json_real(trial->signals[i].value));
        ksi_json_put(&json, "signals", signals);
    }
    return json;
}

static int find_name(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (ksi_same_word(names[i], name))
            return (int)i;
    return -1;
}

ks_bottleneck ksi_bottleneck_parse(const char *name)
{
    int found = find_name(bottleneck_names, KSI_COUNT(bottleneck_names), name);
    return found < 0 ? KS_BOTTLENECK_UNKNOWN : (ks_bottleneck)found;
}

static ks_status read_findings(const json_t *json, ks_trial *trial)
{
    int outcome =
        find_name(outcome_names, KSI_COUNT(outcome_names), ksi_json_string_at(json, "outcome"));
    if (outcome < 0)
        return ksi_fail(KS_ERROR_FORMAT, "a trial needs an outcome, such as \"ok\"");
    KSI_TRY(ksi_trial_fail(trial, (ks_outcome)outcome, ksi_json_string_at(json, "failure")));
    int reference = find_name(reference_names, KSI_COUNT(reference_names),
                              ksi_json_string_at(json, "reference"));
    if (reference > 0)
        KSI_TRY(ksi_trial_set_reference(trial, (ks_reference)reference,
                                        ksi_json_string_at(json, "reference_text")));
    trial->bottleneck = ksi_bottleneck_parse(ksi_json_string_at(json, "bottleneck"));
    trial->time_us = ksi_json_number_at(json, "time_us");
    trial->spread = ksi_json_number_at(json, "spread");
    trial->launch_hash = ksi_json_hash_at(json, "launch_hash");
    if (json_object_get(json, "time_us") && !(trial->time_us > 0))
        return ksi_fail(KS_ERROR_FORMAT, "time_us must be a positive number");

    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(json, "signals"), name, value) {
        if (!json_is_number(value))
            return ksi_fail(KS_ERROR_FORMAT, "the signal %s must be a number", name);
        KSI_TRY(ks_trial_set_signal(trial, name, json_number_value(value)));
    }
    KSI_TRY(ksi_copy_string(ksi_json_string_at(json, "reason"), &trial->reason));
    KSI_TRY(ksi_copy_string(ksi_json_string_at(json, "advice"), &trial->advice));
    return ksi_copy_string(ksi_json_string_at(json, "evidence"), &trial->evidence);
}

ks_status ksi_trial_from_json(const ks_family *family, const json_t *json, ks_trial **trial)
{
    *trial = NULL;
    ks_problem problem;
    ks_config config;
    KSI_TRY(ksi_problem_from_json(family, json_object_get(json, "problem"), &problem));
    KSI_TRY(ksi_config_from_json(family, json_object_get(json, "config"), &config));
    KSI_TRY(ksi_trial_create(&problem, &config, trial));
    return keep_if_ok(read_findings(json, *trial), trial);
}

static ksi_signal *find_signal(const ks_trial *trial, const char *name)
{
    for (size_t i = 0; i < trial->signal_count; i++)
        if (strcmp(trial->signals[i].name, name) == 0)
            return &trial->signals[i];
    return NULL;
}

ks_status ks_trial_set_signal(ks_trial *trial, const char *name, double value)
{
    KSI_REQUIRE(trial);
    KSI_REQUIRE(name);
    ksi_signal *signal = find_signal(trial, name);
    if (!isfinite(value)) {
        trial->lost_a_signal = true;
        if (signal) {
            free(signal->name);
            *signal = trial->signals[--trial->signal_count];
        }
        return KS_OK;
    }
    if (!signal) {
        KSI_TRY(KSI_RESERVE(trial->signals, trial->signal_capacity, trial->signal_count + 1));
        signal = &trial->signals[trial->signal_count];
        KSI_TRY(ksi_copy_string(name, &signal->name));
        trial->signal_count++;
    }
    signal->value = value;
    return KS_OK;
}

double ks_trial_signal(const ks_trial *trial, const char *name)
{
    if (!trial || !name)
        return NAN;
    if (strcmp(name, "time_us") == 0)
        return trial->time_us;
    const ksi_signal *signal = find_signal(trial, name);
    return signal ? signal->value : NAN;
}

size_t ks_trial_signal_count(const ks_trial *trial)
{
    return trial ? trial->signal_count : 0;
}

const char *ks_trial_signal_name(const ks_trial *trial, size_t index)
{
    return index < ks_trial_signal_count(trial) ? trial->signals[index].name : NULL;
}

const ks_problem *ks_trial_problem(const ks_trial *trial)
{
    return trial ? &trial->problem : NULL;
}

const ks_config *ks_trial_config(const ks_trial *trial)
{
    return trial ? &trial->config : NULL;
}

ks_outcome ks_trial_outcome(const ks_trial *trial)
{
    return trial ? trial->outcome : KS_OUTCOME_ILLEGAL;
}

const char *ks_trial_failure(const ks_trial *trial)
{
    return trial && trial->failure ? trial->failure : "";
}

const char *ks_trial_cause(const ks_trial *trial)
{
    return trial && trial->cause ? trial->cause : "";
}

ks_reference ks_trial_reference(const ks_trial *trial)
{
    return trial ? trial->reference : KS_REFERENCE_UNKNOWN;
}

const char *ks_trial_reference_text(const ks_trial *trial)
{
    return trial && trial->reference_text ? trial->reference_text : "";
}

const char *ks_trial_reason(const ks_trial *trial)
{
    return trial && trial->reason ? trial->reason : "";
}

const char *ks_trial_evidence(const ks_trial *trial)
{
    return trial && trial->evidence ? trial->evidence : "";
}

const char *ks_trial_advice(const ks_trial *trial)
{
    return trial && trial->advice ? trial->advice : "";
}

double ks_trial_time_us(const ks_trial *trial)
{
    return trial ? trial->time_us : NAN;
}

double ks_trial_spread(const ks_trial *trial)
{
    return trial ? trial->spread : NAN;
}

size_t ks_trial_sample_count(const ks_trial *trial)
{
    return trial ? trial->sample_count : 0;
}

double ks_trial_sample_us(const ks_trial *trial, size_t index)
{
    return index < ks_trial_sample_count(trial) ? trial->samples_us[index] : NAN;
}

ks_bottleneck ks_trial_bottleneck(const ks_trial *trial)
{
    return trial ? trial->bottleneck : KS_BOTTLENECK_UNKNOWN;
}

void ks_trial_release(ks_trial *trial)
{
    if (!trial)
        return;
    for (size_t i = 0; i < trial->signal_count; i++)
        free(trial->signals[i].name);
    free(trial->signals);
    free(trial->samples_us);
    free(trial->failure);
    free(trial->cause);
    free(trial->reference_text);
    free(trial->reason);
    free(trial->evidence);
    free(trial->advice);
    ks_family_release((ks_family *)trial->problem.family);
    free(trial);
}
