/* Reads Kernel Tuner's cache files. */
#include "interchange/foreign_reader.h"

static bool is_metric(const ks_family *family, const char *key)
{
    static const char *const bookkeeping[] = {"time",           "compile_time",
                                              "benchmark_time", "verification_time",
                                              "strategy_time",  "framework_time"};
    for (size_t i = 0; i < KSI_COUNT(bookkeeping); i++)
        if (strcmp(key, bookkeeping[i]) == 0)
            return false;
    return ksi_family_find_parameter(family, key) < 0;
}

/* kernelselect.kernel_tuner adds the reason, as in "wrong: y[0] is 2, and should be 1". */
static ks_status read_failure(ks_trial *trial, const char *error, const char *reason)
{
    for (ks_outcome outcome = KS_OUTCOME_OK + 1; reason && outcome <= KS_OUTCOME_TIMED_OUT;
         outcome++) {
        size_t length = strlen(ks_outcome_name(outcome));
        if (strncmp(reason, ks_outcome_name(outcome), length) == 0 &&
            strncmp(reason + length, ": ", 2) == 0)
            return ksi_trial_fail(trial, outcome, reason + length + 2);
    }
    return ksi_foreign_fail_as_named(trial, error);
}

static ks_status read_cache_entry(const ksi_foreign_reader *file, json_t *entry)
{
    ks_trial *trial;
    KSI_TRY(ksi_foreign_begin_trial(file, entry, &trial));
    const char *key;
    json_t *value;
    json_object_foreach (entry, key, value) {
        if (json_is_number(value) && is_metric(trial->config.family, key))
            KSI_TRY(ksi_foreign_set_signal(trial, key, json_number_value(value)));
    }
    KSI_TRY(ksi_foreign_set_signal(trial, "compile_seconds",
                                   ksi_json_number_at(entry, "compile_time") / 1e3));
    KSI_TRY(ksi_foreign_set_signal(trial, "benchmark_seconds",
                                   ksi_json_number_at(entry, "benchmark_time") / 1e3));

    const char *error = ksi_json_string_at(entry, "__error__");
    if (error)
        return read_failure(trial, error, ksi_json_string_at(entry, "failure"));
    return ksi_foreign_set_time(file, trial, json_object_get(entry, "time"),
                                json_object_get(entry, "times"));
}

/* Entries may have values that the header lacks, when a later run added to the file. */
static ks_status read_cache_parameter(ksi_foreign_reader *file, const json_t *root,
                                      const char *name)
{
    size_t index;
    const char *key;
    json_t *value, *entry;
    json_t *declared = json_object_get(json_object_get(root, "tune_params"), name);
    json_array_foreach (declared, index, value) {
        KSI_TRY(ksi_foreign_note_value(file, name, value, NULL));
    }
    json_object_foreach (json_object_get(root, "cache"), key, entry) {
        if (!(value = json_object_get(entry, name)))
            return ksi_fail(KS_ERROR_FORMAT, "the entry \"%s\" has no value for %s", key, name);
        KSI_TRY(ksi_foreign_note_value(file, name, value, entry));
    }
    return KS_OK;
}

ks_status ksi_read_kernel_tuner_cache(ksi_foreign_reader *file, json_t *root)
{
    file->recording->method.name = "kernel-tuner";
    json_t *objective = json_object_get(root, "objective");
    file->recording->header =
        json_pack("{sO?}", "stated_objective",
                  json_is_array(objective) ? json_array_get(objective, 0) : objective);
    if (!file->recording->header)
        return ksi_out_of_memory();
    size_t index;
    const char *key;
    json_t *value, *names = json_object_get(root, "tune_params_keys");
    if (json_array_size(names) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "tune_params_keys must list the parameters");
    json_array_foreach (names, index, value) {
        if (!json_is_string(value))
            return ksi_fail(KS_ERROR_FORMAT, "tune_params_keys must hold strings");
        KSI_TRY(read_cache_parameter(file, root, json_string_value(value)));
    }
    KSI_TRY(ksi_foreign_create_family(file, root));
    json_object_foreach (json_object_get(root, "cache"), key, value) {
        KSI_TRY(read_cache_entry(file, value));
    }
    return KS_OK;
}
