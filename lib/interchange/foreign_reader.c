#include "interchange/foreign_reader.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "model/problem.h"
#include "model/recorded_family.h"
#include "model/value_lists.h"

/* Old versions of Kernel Tuner write this for the time of a failure. */
static const double failed_ms = 1e20;

typedef struct reader {
    ksi_recording *recording;
    ksi_value_lists parameters;
    ks_problem problem;
    double us_per_unit;
} reader;

void ksi_blank_python_numbers(char *text)
{
    for (bool quoted = false; *text; text++) {
        if (*text == '"')
            quoted = !quoted;
        else if (quoted)
            text += text[0] == '\\' && text[1] != '\0';
        else if (text[0] == 'N' && strncmp(text, "NaN", 3) == 0)
            text[0] = '[', text[1] = ' ', text[2] = ']';
        else if (text[0] == '-' && text[1] == 'I')
            text[0] = ' ';
        else if (text[0] == 'I' && strncmp(text, "Infinity", 8) == 0)
            memset(text, ' ', 8), text[0] = '[', text[1] = ']';
    }
}

/* Kernel Tuner closes its cache only when it finishes. Until then the file ends in a comma, or in
 * the brace that opens the entries. */
static ks_status parse(const char *path, char *data, size_t size, json_t **json)
{
    ksi_blank_python_numbers(data);
    while (size > 0 && isspace((unsigned char)data[size - 1]))
        size--;
    if (size == 0 || !strchr(",{", data[size - 1]))
        return ksi_json_parse_with(data, size, path, 0, json);

    ksi_text closed = {0};
    ksi_text_add(&closed, data, size - (data[size - 1] == ','));
    ksi_text_add(&closed, "}}", 2);
    ks_status status = closed.failed
                           ? ksi_out_of_memory()
                           : ksi_json_parse_with(closed.data, closed.length, path, 0, json);
    free(closed.data);
    return status;
}

/* A tuple or None as a parameter's value is kept as its text. */
static ks_status note_value(reader *file, const char *name, json_t *value, json_t *config)
{
    json_t *scalar = json_incref(value);
    if (json_is_array(value) || json_is_null(value)) {
        ksi_text text = {0};
        ksi_json_dump(&text, value, JSON_COMPACT);
        json_decref(scalar);
        scalar = text.failed ? NULL : json_string(text.data);
        free(text.data);
    }
    ks_status status =
        scalar ? ksi_value_lists_add(&file->parameters, name, scalar) : ksi_out_of_memory();
    if (status == KS_OK && config && scalar != value && json_object_set(config, name, scalar) != 0)
        status = ksi_out_of_memory();
    json_decref(scalar);
    return status;
}

double ksi_foreign_number(const json_t *json)
{
    double number;
    if (json_is_string(json) && ksi_parse_real(json_string_value(json), &number))
        return number;
    return json_is_number(json) ? json_number_value(json) : NAN;
}

static bool read_size(const json_t *given, int64_t *size)
{
    const char *text = json_string_value(given);
    return (text ? ksi_parse_integer(text, size) : ksi_json_integer(given, size)) && *size >= 0;
}

/* Sizes that are named after kernel arguments are not in the file, which then gives none. */
static size_t read_sizes(const json_t *given, int64_t sizes[KSI_MAX_SIZES])
{
    size_t count = 0;
    const char *text = json_string_value(given);
    if (text) {
        static const char separators[] = "()[], x";
        char *end;
        while (*(text += strspn(text, separators))) {
            if (count == KSI_MAX_SIZES || !isdigit((unsigned char)*text))
                return 0;
            sizes[count++] = strtoll(text, &end, 10);
            text = end;
        }
        return count;
    }
    if (!json_is_array(given))
        return read_size(given, &sizes[0]);
    for (; count < json_array_size(given); count++)
        if (count == KSI_MAX_SIZES || !read_size(json_array_get(given, count), &sizes[count]))
            return 0;
    return count;
}

json_t *ksi_foreign_problem(const json_t *problem_size)
{
    int64_t sizes[KSI_MAX_SIZES];
    size_t size_count = read_sizes(problem_size, sizes);
    json_t *problem = json_object();
    for (size_t i = 0; i < size_count; i++)
        ksi_json_put(&problem, ksi_bare_size_names[i], json_integer(sizes[i]));
    return problem;
}

static const char *name_or_unknown(const json_t *object, const char *key, bool *named)
{
    const char *name = ksi_json_string_at(object, key);
    *named = name && *name;
    return *named ? name : "unknown";
}

/* `about` may name the kernel, the device and the problem's size. */
static ks_status create_family(reader *file, const json_t *about)
{
    ksi_recording *recording = file->recording;
    KSI_TRY(ks_device_from_name(name_or_unknown(about, "device_name", &recording->gpu_named),
                                &recording->device));

    json_t *problem = ksi_foreign_problem(json_object_get(about, "problem_size"));
    json_t *problems = json_pack("[o]", problem);
    if (!problems)
        return ksi_out_of_memory();

    const char *name = name_or_unknown(about, "kernel_name", &recording->family_named);
    ks_status status =
        ksi_recorded_family_create(name, file->parameters.lists, problems, &recording->family);
    if (status == KS_OK)
        status = ksi_problem_from_json(recording->family, problem, &file->problem);
    json_decref(problems);
    return status;
}

/* `values` may hold more than the parameters. */
static ks_status begin_trial(const reader *file, const json_t *values, ks_trial **trial)
{
    const ks_family *family = file->recording->family;
    ks_config config = {.family = family};
    for (size_t i = 0; i < family->parameter_count; i++) {
        const ks_parameter *parameter = &family->parameters[i];
        ks_value value;
        if (!ksi_value_from_json(json_object_get(values, parameter->name), &value))
            return ksi_fail(KS_ERROR_FORMAT, "it has no value for %s", parameter->name);
        config.index[i] = (uint16_t)ksi_parameter_find_value(parameter, &value);
    }
    KSI_TRY(ksi_trial_create(&file->problem, &config, trial));
    return ksi_recording_add(file->recording, *trial, KSI_PHASE_SEARCH, 0);
}

/* Knows the words of both formats, such as "CompilationFailedConfig" and "compile". */
static ks_status fail_as_named(ks_trial *trial, const char *name)
{
    static const struct {
        const char *stem;
        ks_outcome outcome;
    } stems[] = {
        {"compil", KS_OUTCOME_COMPILE_FAILED}, {"invalid", KS_OUTCOME_ILLEGAL},
        {"constraint", KS_OUTCOME_ILLEGAL},    {"correctness", KS_OUTCOME_WRONG},
        {"verif", KS_OUTCOME_WRONG},           {"timeout", KS_OUTCOME_TIMED_OUT},
    };
    for (size_t i = 0; i < KSI_COUNT(stems); i++)
        if (ksi_find_word(name, stems[i].stem))
            return ksi_trial_fail(trial, stems[i].outcome, name);
    return ksi_trial_fail(trial, KS_OUTCOME_LAUNCH_FAILED, name);
}

/* NaN if there are none, or one is no number. */
static double sum_of(const json_t *numbers)
{
    double sum = json_array_size(numbers) ? 0 : NAN;
    for (size_t i = 0; i < json_array_size(numbers); i++)
        sum += ksi_foreign_number(json_array_get(numbers, i));
    return sum;
}

static ks_status set_time(const reader *file, ks_trial *trial, const json_t *time,
                          const json_t *samples)
{
    double value = ksi_foreign_number(time);
    if (json_is_string(time) && isnan(value))
        return fail_as_named(trial, json_string_value(time));
    if (!(value > 0 && value < failed_ms))
        return ksi_trial_fail(trial, KS_OUTCOME_LAUNCH_FAILED, "the file gives it no time");
    trial->time_us = value * file->us_per_unit;

    size_t count = json_array_size(samples);
    if (count < 2 || isnan(sum_of(samples)))
        return KS_OK;
    double *sorted = calloc(count, sizeof *sorted);
    if (!sorted)
        return ksi_out_of_memory();
    for (size_t i = 0; i < count; i++)
        sorted[i] = ksi_foreign_number(json_array_get(samples, i));
    trial->spread = (ksi_quantile(sorted, count, 0.75) - ksi_quantile(sorted, count, 0.25)) / value;
    free(sorted);
    return KS_OK;
}

static ks_status set_signal(ks_trial *trial, const char *name, double value)
{
    return isfinite(value) ? ks_trial_set_signal(trial, name, value) : KS_OK;
}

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

static ks_status read_cache_entry(const reader *file, json_t *entry)
{
    ks_trial *trial;
    KSI_TRY(begin_trial(file, entry, &trial));
    const char *key;
    json_t *value;
    json_object_foreach (entry, key, value) {
        if (json_is_number(value) && is_metric(trial->config.family, key))
            KSI_TRY(set_signal(trial, key, json_number_value(value)));
    }
    KSI_TRY(set_signal(trial, "compile_seconds", ksi_json_number_at(entry, "compile_time") / 1e3));
    KSI_TRY(
        set_signal(trial, "benchmark_seconds", ksi_json_number_at(entry, "benchmark_time") / 1e3));

    const char *error = ksi_json_string_at(entry, "__error__");
    if (error)
        return fail_as_named(trial, error);
    return set_time(file, trial, json_object_get(entry, "time"), json_object_get(entry, "times"));
}

/* Entries may have values that the header lacks, when a later run added to the file. */
static ks_status read_cache_parameter(reader *file, const json_t *root, const char *name)
{
    size_t index;
    const char *key;
    json_t *value, *entry;
    json_t *declared = json_object_get(json_object_get(root, "tune_params"), name);
    json_array_foreach (declared, index, value) {
        KSI_TRY(note_value(file, name, value, NULL));
    }
    json_object_foreach (json_object_get(root, "cache"), key, entry) {
        if (!(value = json_object_get(entry, name)))
            return ksi_fail(KS_ERROR_FORMAT, "the entry \"%s\" has no value for %s", key, name);
        KSI_TRY(note_value(file, name, value, entry));
    }
    return KS_OK;
}

static ks_status read_cache(reader *file, json_t *root)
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
    KSI_TRY(create_family(file, root));
    json_object_foreach (json_object_get(root, "cache"), key, value) {
        KSI_TRY(read_cache_entry(file, value));
    }
    return KS_OK;
}

static ks_status read_time_unit(const char *unit, double *us_per_unit)
{
    static const struct {
        const char *name;
        double us;
    } units[] = {
        {"seconds", 1e6},    {"s", 1e6}, {"milliseconds", 1e3}, {"miliseconds", 1e3}, {"ms", 1e3},
        {"microseconds", 1}, {"us", 1},  {"nanoseconds", 1e-3}, {"ns", 1e-3}};
    if (!unit || !*unit)
        return KS_OK;
    for (size_t i = 0; i < KSI_COUNT(units); i++) {
        if (ksi_same_word(unit, units[i].name)) {
            *us_per_unit = units[i].us;
            return KS_OK;
        }
    }
    return ksi_fail(KS_ERROR_FORMAT, "\"%s\" is no unit of time", unit);
}

static ks_status read_t4_result(const reader *file, const json_t *result)
{
    ks_trial *trial;
    KSI_TRY(begin_trial(file, json_object_get(result, "configuration"), &trial));
    const json_t *times = json_object_get(result, "times");
    const json_t *samples = json_object_get(times, "runtimes"), *time = NULL;
    double compiling = fmax(ksi_json_number_at(times, "compilation"),
                            ksi_json_number_at(times, "compilation_time"));
    KSI_TRY(set_signal(trial, "compile_seconds", compiling * file->us_per_unit / 1e6));
    KSI_TRY(set_signal(trial, "benchmark_seconds", sum_of(samples) * file->us_per_unit / 1e6));

    reader in_own_unit = *file;
    size_t index;
    json_t *measurement;
    json_array_foreach (json_object_get(result, "measurements"), index, measurement) {
        const char *name = ksi_json_string_at(measurement, "name");
        if (name && ksi_same_word(name, "time")) {
            time = json_object_get(measurement, "value");
            KSI_TRY(
                read_time_unit(ksi_json_string_at(measurement, "unit"), &in_own_unit.us_per_unit));
        } else if (name) {
            KSI_TRY(
                set_signal(trial, name, ksi_foreign_number(json_object_get(measurement, "value"))));
        }
    }
    const char *invalidity = ksi_json_string_at(result, "invalidity");
    if (invalidity && strcmp(invalidity, "correct") != 0)
        return fail_as_named(trial, invalidity);
    bool same_unit = in_own_unit.us_per_unit == file->us_per_unit;
    if (time)
        return set_time(&in_own_unit, trial, time, same_unit ? samples : NULL);

    json_t *mean = ksi_json_number(sum_of(samples) / (double)json_array_size(samples));
    ks_status status = mean ? set_time(file, trial, mean, samples) : ksi_out_of_memory();
    json_decref(mean);
    return status;
}

static ks_status read_t4(reader *file, json_t *root)
{
    file->recording->method.name = "t4";
    json_t *results = json_object_get(root, "results"), *result, *value;
    const json_t *metadata = json_object_get(root, "metadata");
    KSI_TRY(read_time_unit(ksi_json_string_at(metadata, "timeunit"), &file->us_per_unit));

    size_t index;
    const char *name;
    json_array_foreach (results, index, result) {
        json_t *config = json_object_get(result, "configuration");
        if (json_object_size(config) == 0)
            return ksi_fail(KS_ERROR_FORMAT, "result %zu has no configuration", index + 1);
        json_object_foreach (config, name, value) {
            KSI_TRY(note_value(file, name, value, config));
        }
    }
    KSI_TRY(create_family(file, metadata));
    json_array_foreach (results, index, result) {
        ks_status status = read_t4_result(file, result);
        if (status != KS_OK)
            return ksi_fail_in(status, "result %zu", index + 1);
    }
    return KS_OK;
}

static ks_status read_either(reader *file, json_t *root)
{
    if (!file->recording)
        return ksi_out_of_memory();
    const json_t *cache = json_object_get(root, "cache");
    const json_t *results = json_object_get(root, "results");
    if (!json_is_object(cache) && !json_is_array(results))
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "not a trial log, a Kernel Tuner cache or a T4 results file");
    if (json_object_size(cache) + json_array_size(results) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "it holds no measurements");
    return json_is_object(cache) ? read_cache(file, root) : read_t4(file, root);
}

ks_status ksi_foreign_recording_read(const char *path, char *data, size_t size,
                                     ksi_recording **recording)
{
    json_t *root;
    KSI_TRY(parse(path, data, size, &root));
    reader file = {.recording = calloc(1, sizeof *file.recording), .us_per_unit = 1e3};
    ks_status status = read_either(&file, root);
    ksi_value_lists_clear(&file.parameters);
    json_decref(root);
    if (status != KS_OK) {
        ksi_recording_release(file.recording);
        return ksi_fail_in(status, "%s", path);
    }
    *recording = file.recording;
    return KS_OK;
}
