#include "interchange/foreign_reader.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "model/problem.h"
#include "model/recorded_family.h"

/* Old versions of Kernel Tuner write this for the time of a failure. */
static const double failed_ms = 1e20;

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

ks_status ksi_foreign_note_value(ksi_foreign_reader *file, const char *name, json_t *value,
                                 json_t *config)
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

/* Tools differ in case and underscores: timeunit, TimeUnit, time_unit. */
static bool is_spelling_of(const char *key, const char *letters)
{
    for (; *key; key++)
        if (*key != '_' && tolower_l((unsigned char)*key, ksi_c_locale()) != *letters++)
            return false;
    return *letters == '\0';
}

static json_t *find_member(json_t *object, const char *letters)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (is_spelling_of(key, letters) && !json_is_null(value))
            return value;
    }
    return NULL;
}

json_t *ksi_foreign_fact(json_t *root, const char *letters)
{
    json_t *metadata = find_member(root, "metadata");
    json_t *const places[] = {metadata, root, find_member(metadata, "environment"),
                              find_member(root, "environment")};
    json_t *found = NULL;
    for (size_t i = 0; i < KSI_COUNT(places) && !found; i++)
        found = find_member(places[i], letters);
    return found;
}

/* The first of `keys`, which end with NULL, that holds a name. */
static const char *name_or_unknown(json_t *root, const char *const *keys, bool *named)
{
    const char *name = NULL;
    for (; *keys && !(name && *name); keys++)
        name = json_string_value(ksi_foreign_fact(root, *keys));
    *named = name && *name;
    return *named ? name : "unknown";
}

ks_status ksi_foreign_create_family(ksi_foreign_reader *file, json_t *root)
{
    static const char *const gpu_keys[] = {"devicename", "device", "gpu", NULL};
    static const char *const kernel_keys[] = {"kernelname", "kernel", NULL};
    ksi_recording *recording = file->recording;
    KSI_TRY(ks_device_from_name(name_or_unknown(root, gpu_keys, &recording->gpu_named),
                                &recording->device));

    json_t *problem = ksi_foreign_problem(ksi_foreign_fact(root, "problemsize"));
    json_t *problems = json_pack("[o]", problem);
    if (!problems)
        return ksi_out_of_memory();

    const char *name = name_or_unknown(root, kernel_keys, &recording->family_named);
    ks_status status =
        ksi_recorded_family_create(name, file->parameters.lists, problems, &recording->family);
    if (status == KS_OK)
        status = ksi_problem_from_json(recording->family, problem, &file->problem);
    json_decref(problems);
    return status;
}

ks_status ksi_foreign_begin_trial(const ksi_foreign_reader *file, const json_t *values,
                                  ks_trial **trial)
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

ks_status ksi_foreign_fail_as_named(ks_trial *trial, const char *name)
{
    static const struct {
        const char *stem;
        ks_outcome outcome;
    } stems[] = {
        {"compil", KS_OUTCOME_COMPILE_FAILED}, {"invalid", KS_OUTCOME_ILLEGAL},
        {"constraint", KS_OUTCOME_ILLEGAL},    {"correctness", KS_OUTCOME_WRONG},
        {"verif", KS_OUTCOME_WRONG},           {"timeout", KS_OUTCOME_TIMED_OUT},
        {"validation", KS_OUTCOME_WRONG},
    };
    for (size_t i = 0; i < KSI_COUNT(stems); i++)
        if (ksi_find_word(name, stems[i].stem))
            return ksi_trial_fail(trial, stems[i].outcome, name);
    return ksi_trial_fail(trial, KS_OUTCOME_LAUNCH_FAILED, name);
}

double ksi_foreign_sum(const json_t *numbers)
{
    double sum = json_array_size(numbers) ? 0 : NAN;
    for (size_t i = 0; i < json_array_size(numbers); i++)
        sum += ksi_foreign_number(json_array_get(numbers, i));
    return sum;
}

ks_status ksi_foreign_set_time(const ksi_foreign_reader *file, ks_trial *trial, const json_t *time,
                               const json_t *samples)
{
    double value = ksi_foreign_number(time);
    if (json_is_string(time) && isnan(value))
        return ksi_foreign_fail_as_named(trial, json_string_value(time));
    if (!(value > 0 && value < failed_ms))
        return ksi_trial_fail(trial, KS_OUTCOME_LAUNCH_FAILED, "the file gives it no time");
    trial->time_us = value * file->us_per_unit;

    size_t count = json_array_size(samples);
    if (count < 2 || isnan(ksi_foreign_sum(samples)))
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

ks_status ksi_foreign_set_signal(ks_trial *trial, const char *name, double value)
{
    return isfinite(value) ? ks_trial_set_signal(trial, name, value) : KS_OK;
}

ks_status ksi_foreign_time_unit(const json_t *unit, double *us_per_unit)
{
    static const struct {
        const char *name;
        double us;
    } units[] = {{"seconds", 1e6},
                 {"s", 1e6},
                 {"milliseconds", 1e3},
                 {"miliseconds", 1e3},
                 {"ms", 1e3},
                 {"microseconds", 1},
                 {"us", 1},
                 {"\u00b5s", 1},
                 {"\u03bcs", 1},
                 {"nanoseconds", 1e-3},
                 {"ns", 1e-3}};
    const char *name = json_string_value(unit);
    if (!unit || json_is_null(unit) || (name && !*name))
        return KS_OK;
    if (!name)
        return ksi_fail(KS_ERROR_FORMAT, "a unit of time must be a string, such as \"ms\"");
    for (size_t i = 0; i < KSI_COUNT(units); i++) {
        if (ksi_same_word(name, units[i].name)) {
            *us_per_unit = units[i].us;
            return KS_OK;
        }
    }
    return ksi_fail(KS_ERROR_FORMAT, "\"%s\" is no unit of time, as s, ms, us and ns are", name);
}
