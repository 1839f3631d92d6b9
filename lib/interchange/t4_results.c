/* Reads T4 results, as Kernel Tuner, KTT and this library write them. */
#include <math.h>

#include "interchange/foreign_reader.h"

static bool is_objective(const json_t *result, const json_t *name)
{
    const json_t *objectives = json_object_get(result, "objectives");
    for (size_t i = 0; i < json_array_size(objectives); i++)
        if (json_equal(json_array_get(objectives, i), name))
            return true;
    return false;
}

/* How surely the measurement is the kernel's time, from 0 for not at all. Writers name it freely.
 */
static int likeness_to_time(const json_t *result, const json_t *measurement)
{
    const char *name = ksi_json_string_at(measurement, "name");
    if (!name)
        return 0;
    if (ksi_same_word(name, "time"))
        return 4;
    if (ksi_same_word(name, "TotalDuration"))
        return 3;
    double us_per_unit = 0;
    bool has_time_unit =
        ksi_foreign_time_unit(json_object_get(measurement, "unit"), &us_per_unit) == KS_OK &&
        us_per_unit > 0;
    bool is_duration = ksi_same_word(name, "Duration") || ksi_same_word(name, "KernelDuration") ||
                       ksi_same_word(name, "runtime");
    if (is_duration)
        return 2;
    return has_time_unit && is_objective(result, json_object_get(measurement, "name"));
}

/* NULL if the result has only its samples. */
static const json_t *find_time(const json_t *result)
{
    const json_t *measurements = json_object_get(result, "measurements"), *time = NULL;
    int best = 0;
    for (size_t i = 0; i < json_array_size(measurements); i++) {
        int likeness = likeness_to_time(result, json_array_get(measurements, i));
        if (likeness > best) {
            best = likeness;
            time = json_array_get(measurements, i);
        }
    }
    return time;
}

/* Samples and compile times carry no unit. They have the file's, or else that of its first time. */
static ks_status find_file_unit(ksi_foreign_reader *file, json_t *root)
{
    const json_t *results = json_object_get(root, "results");
    double us_per_unit = 0;
    KSI_TRY(ksi_foreign_time_unit(ksi_foreign_fact(root, "timeunit"), &us_per_unit));
    for (size_t i = 0; i < json_array_size(results) && us_per_unit == 0; i++)
        KSI_TRY(ksi_foreign_time_unit(
            json_object_get(find_time(json_array_get(results, i)), "unit"), &us_per_unit));
    if (us_per_unit > 0)
        file->us_per_unit = us_per_unit;
    return KS_OK;
}

static ks_status read_signals(const ksi_foreign_reader *file, const json_t *result, ks_trial *trial)
{
    const json_t *times = json_object_get(result, "times");
    double seconds_per_unit = file->us_per_unit / 1e6;
    double compiling = fmax(ksi_json_number_at(times, "compilation"),
                            ksi_json_number_at(times, "compilation_time"));
    double running = ksi_foreign_sum(json_object_get(times, "runtimes"));
    KSI_TRY(ksi_foreign_set_signal(trial, "compile_seconds", compiling * seconds_per_unit));
    KSI_TRY(ksi_foreign_set_signal(trial, "benchmark_seconds", running * seconds_per_unit));

    size_t index;
    json_t *measurement;
    json_array_foreach (json_object_get(result, "measurements"), index, measurement) {
        const char *name = ksi_json_string_at(measurement, "name");
        if (name && !ksi_same_word(name, "time"))
            KSI_TRY(ksi_foreign_set_signal(
                trial, name, ksi_foreign_number(json_object_get(measurement, "value"))));
    }
    return KS_OK;
}

static ks_status read_result(const ksi_foreign_reader *file, const json_t *result)
{
    ks_trial *trial;
    KSI_TRY(ksi_foreign_begin_trial(file, json_object_get(result, "configuration"), &trial));
    KSI_TRY(read_signals(file, result, trial));
    const json_t *time = find_time(result);
    ksi_foreign_reader in_own_unit = *file;
    KSI_TRY(ksi_foreign_time_unit(json_object_get(time, "unit"), &in_own_unit.us_per_unit));

    const char *invalidity = ksi_json_string_at(result, "invalidity");
    if (invalidity && strcmp(invalidity, "correct") != 0)
        return ksi_foreign_fail_as_named(trial, invalidity);
    const json_t *samples = json_object_get(json_object_get(result, "times"), "runtimes");
    if (time)
        return ksi_foreign_set_time(&in_own_unit, trial, json_object_get(time, "value"),
                                    in_own_unit.us_per_unit == file->us_per_unit ? samples : NULL);

    json_t *mean = ksi_json_number(ksi_foreign_sum(samples) / (double)json_array_size(samples));
    ks_status status =
        mean ? ksi_foreign_set_time(file, trial, mean, samples) : ksi_out_of_memory();
    json_decref(mean);
    return status;
}

ks_status ksi_read_t4(ksi_foreign_reader *file, json_t *root)
{
    file->recording->method.name = "t4";
    KSI_TRY(find_file_unit(file, root));

    size_t index;
    const char *name;
    json_t *results = json_object_get(root, "results"), *result, *value;
    json_array_foreach (results, index, result) {
        json_t *config = json_object_get(result, "configuration");
        if (json_object_size(config) == 0)
            return ksi_fail(KS_ERROR_FORMAT, "result %zu has no configuration", index + 1);
        json_object_foreach (config, name, value) {
            KSI_TRY(ksi_foreign_note_value(file, name, value, config));
        }
    }
    KSI_TRY(ksi_foreign_create_family(file, root));
    json_array_foreach (results, index, result) {
        ks_status status = read_result(file, result);
        if (status != KS_OK)
            return ksi_fail_in(status, "result %zu", index + 1);
    }
    return KS_OK;
}
