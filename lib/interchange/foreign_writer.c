/* T4 results and metadata, and Kernel Tuner's cache. Both count time in milliseconds. */
#include "interchange/foreign_writer.h"

#include <math.h>
#include <stdlib.h>

#include "logs/recording.h"
#include "model/value_lists.h"

static const struct {
    const char *ours, *t4, *kernel_tuner;
} outcomes[] = {
    {"ok", "correct", NULL},
    {"illegal", "constraints", "InvalidConfig"},
    {"pruned", "constraints", "InvalidConfig"},
    {"compile_failed", "compile", "CompilationFailedConfig"},
    {"wrong", "correctness", "RuntimeFailedConfig"},
    {"timed_out", "timeout", "RuntimeFailedConfig"},
    {NULL, "runtime", "RuntimeFailedConfig"},
};

static size_t outcome_of(const json_t *trial)
{
    size_t i = 0;
    while (outcomes[i].ours && strcmp(outcomes[i].ours, ksi_json_string_at(trial, "outcome")) != 0)
        i++;
    return i;
}

/* 0 if the trial does not say what it cost. */
static double cost_ms(const json_t *trial, const char *signal)
{
    return 1e3 * json_number_value(json_object_get(json_object_get(trial, "signals"), signal));
}

/* The time, unless it is not known, and then the other signals. NULL if out of memory. */
static json_t *measurements_of(const json_t *trial)
{
    const char *failure = outcomes[outcome_of(trial)].kernel_tuner, *name;
    double time_us = ksi_json_number_at(trial, "time_us");
    json_t *measurements = json_object(), *value;
    if (failure || isfinite(time_us))
        ksi_json_put(&measurements, "time",
                     failure ? json_string(failure) : json_real(time_us / 1e3));
    json_object_foreach (json_object_get(trial, "signals"), name, value) {
        if (!json_object_get(measurements, name) && strcmp(name, "compile_seconds") != 0 &&
            strcmp(name, "benchmark_seconds") != 0)
            ksi_json_put(&measurements, name, json_incref(value));
    }
    return measurements;
}

static void push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

static const char *objective_of(const ksi_sheet *sheet)
{
    return sheet->method->objective ? sheet->method->objective : "time";
}

/* Under the names that a cache has for them. */
static json_t *describe_subject(const ksi_sheet *sheet)
{
    json_t *sizes = json_array(), *value;
    const char *name;
    json_object_foreach (sheet->problem, name, value) {
        if (json_is_number(value))
            push(&sizes, json_incref(value));
    }
    json_t *subject = json_pack("{ss ss}", "device_name", sheet->gpu, "kernel_name", sheet->family);
    if (!sizes || json_array_size(sizes) > 0)
        ksi_json_put(&subject, "problem_size",
                     json_incref(json_array_size(sizes) == 1 ? json_array_get(sizes, 0) : sizes));
    json_decref(sizes);
    return subject;
}

static json_t *t4_result(const ksi_sheet *sheet, const json_t *trial)
{
    json_t *named = measurements_of(trial), *measurements = named ? json_array() : NULL, *value;
    const char *name, *invalidity = outcomes[outcome_of(trial)].t4;
    json_object_foreach (named, name, value) {
        push(&measurements, json_pack("{ss sO ss}", "name", name, "value", value, "unit",
                                      strcmp(name, "time") == 0 ? "ms" : ""));
    }
    json_decref(named);
    return json_pack("{sO s{sf s[]} ss si so s[s]}", "configuration",
                     json_object_get(trial, "config"), "times", "compilation_time",
                     cost_ms(trial, "compile_seconds"), "runtimes", "invalidity", invalidity,
                     "correctness", strcmp(invalidity, "correct") == 0, "measurements",
                     measurements, "objectives", objective_of(sheet));
}

/* Appends an object without its closing brace, for a long last member to follow. Takes it over. */
static void open_object(ksi_text *text, json_t *members)
{
    ksi_text_printf(text, "{");
    ksi_json_dump(text, members, JSON_EMBED);
    json_decref(members);
}

static void print_t4_results(ksi_text *text, const ksi_sheet *sheet)
{
    json_t *metadata = describe_subject(sheet);
    ksi_json_put(&metadata, "timeunit", json_string("milliseconds"));
    open_object(text, json_pack("{ss so}", "schema_version", "1.0.0", "metadata", metadata));
    ksi_text_printf(text, ", \"results\": [");
    for (size_t i = 0; i < json_array_size(sheet->trials); i++) {
        json_t *result = t4_result(sheet, json_array_get(sheet->trials, i));
        ksi_text_printf(text, "%s\n", i ? "," : "");
        ksi_json_dump(text, result, 0);
        json_decref(result);
    }
    ksi_text_printf(text, "\n]}\n");
}

static void print_t4_metadata(ksi_text *text, const ksi_sheet *sheet)
{
    json_t *query = json_pack("{ss ss}", "name", sheet->gpu, "timing_method", sheet->method->name);
    if (sheet->method->driver_version)
        ksi_json_put(&query, "cuda_driver_version", json_integer(sheet->method->driver_version));
    if (sheet->method->nvrtc_version)
        ksi_json_put(&query, "nvrtc_version", json_integer(sheet->method->nvrtc_version));
    json_t *file = json_pack("{ss s{s{s[{ss}]} s{s{so} s[s+]}}}", "schema_version", "1.0.0",
                             "metadata", "hardware", "hardware_description", "product", sheet->gpu,
                             "environment", "device_query", "kernelselect", query, "requirements",
                             "kernelselect==", ks_version());
    ksi_json_dump(text, file, JSON_INDENT(2));
    ksi_text_printf(text, "\n");
    json_decref(file);
}

/* The values as Python's str() spells them, between commas. NULL if out of memory. */
static json_t *cache_key(const json_t *config, json_t *parameters)
{
    ksi_text key = {0};
    const char *name, *separator = "";
    json_t *values;
    json_object_foreach (parameters, name, values) {
        ks_value value = KSI_STRING("None");
        ksi_value_from_json(json_object_get(config, name), &value);
        if (value.type == KS_VALUE_BOOLEAN)
            value = (ks_value)KSI_STRING(value.integer ? "True" : "False");
        ksi_text_printf(&key, "%s", separator);
        ksi_value_print(&key, &value);
        separator = ",";
    }
    json_t *json = key.failed ? NULL : json_string(key.data ? key.data : "");
    free(key.data);
    return json;
}

static json_t *cache_entry(const json_t *trial)
{
    json_t *entry =
        json_pack("{sf si sf}", "compile_time", cost_ms(trial, "compile_seconds"),
                  "verification_time", 0, "benchmark_time", cost_ms(trial, "benchmark_seconds"));
    json_t *measurements = measurements_of(trial);
    if (json_object_update(entry, measurements) != 0 ||
        json_object_update(entry, json_object_get(trial, "config")) != 0) {
        json_decref(entry);
        entry = NULL;
    }
    json_decref(measurements);
    return entry;
}

static ks_status list_parameters(const ksi_sheet *sheet, ksi_value_lists *parameters,
                                 json_t **names)
{
    size_t index;
    const char *name;
    json_t *trial, *value;
    json_array_foreach (sheet->trials, index, trial) {
        json_object_foreach (json_object_get(trial, "config"), name, value) {
            KSI_TRY(ksi_value_lists_add(parameters, name, value));
        }
    }
    json_object_foreach (parameters->lists, name, value) {
        push(names, json_string(name));
    }
    return KS_OK;
}

static ks_status print_cache(ksi_text *text, const ksi_sheet *sheet)
{
    json_t *header = describe_subject(sheet), *names = json_array();
    ksi_value_lists values = {0};
    ks_status status = list_parameters(sheet, &values, &names);
    json_t *parameters = values.lists;
    ksi_json_put(&header, "tune_params_keys", names);
    ksi_json_put(&header, "tune_params", parameters ? json_incref(parameters) : json_object());
    ksi_json_put(&header, "objective", json_string(objective_of(sheet)));
    open_object(text, header);
    ksi_text_printf(text, ", \"cache\": {");
    for (size_t i = 0; i < json_array_size(sheet->trials); i++) {
        const json_t *trial = json_array_get(sheet->trials, i);
        json_t *key = cache_key(json_object_get(trial, "config"), parameters),
               *entry = cache_entry(trial);
        ksi_text_printf(text, "%s\n", i ? "," : "");
        ksi_json_dump(text, key, 0);
        ksi_text_printf(text, ": ");
        ksi_json_dump(text, entry, 0);
        json_decref(key);
        json_decref(entry);
    }
    ksi_text_printf(text, "}\n}"); /* Kernel Tuner takes any other end for an interrupted run's */
    ksi_value_lists_clear(&values);
    return status;
}

bool ksi_is_sheet_format(ks_format format)
{
    return format >= KS_FORMAT_T4_RESULTS && format <= KS_FORMAT_KERNEL_TUNER_CACHE;
}

ks_status ksi_sheet_export(const ksi_sheet *sheet, ks_format format, char **string)
{
    ksi_text text = {0};
    ks_status status = KS_OK;
    if (format == KS_FORMAT_T4_RESULTS)
        print_t4_results(&text, sheet);
    else if (format == KS_FORMAT_T4_METADATA)
        print_t4_metadata(&text, sheet);
    else
        status = print_cache(&text, sheet);
    if (status == KS_OK)
        return ksi_text_finish(&text, string);
    free(text.data);
    return status;
}

ks_status ksi_fail_several_sheets(void)
{
    return ksi_fail(KS_ERROR_ARGUMENT,
                    "this format holds one kernel on one GPU and problem, but several match; name "
                    "the family, the GPU and the problem");
}

/* As choosing has it for a family that is known only by its records. */
static bool serves_before(const ksi_stored_record *a, const ksi_stored_record *b)
{
    if (!a->method.objective != !b->method.objective)
        return !a->method.objective;
    return a->measured_at > b->measured_at;
}

const ksi_stored_record *ksi_stored_set_next_subject(const ksi_stored_set *set, size_t *index)
{
    const ksi_stored_record *serving = set->items[*index];
    while (++*index < set->count) {
        const ksi_stored_record *stored = set->items[*index];
        if (strcmp(stored->family, serving->family) != 0 ||
            ksi_gpu_name_compare(stored->gpu, serving->gpu) != 0 ||
            strcmp(stored->problem_key, serving->problem_key) != 0)
            break;
        serving = serves_before(stored, serving) ? stored : serving;
    }
    return serving;
}

static ks_status add_leader(const ksi_stored_record *stored, const ksi_stored_leader *leader,
                            json_t *trials)
{
    json_t *config = ksi_unpack_object(leader->config);
    json_t *trial = json_pack("{so ss so}", "config", config, "outcome", "ok", "time_us",
                              ksi_json_number(leader->time_us));
    if (stored->method.objective)
        ksi_json_put(&trial, "signals", json_pack("{sf}", stored->method.objective, leader->score));
    return json_array_append_new(trials, trial) == 0 ? KS_OK : ksi_out_of_memory();
}

ks_status ksi_stored_set_export_sheet(const ksi_stored_set *set, ks_format format, char **text)
{
    if (set->count == 0)
        return ksi_fail(KS_ERROR_NOT_FOUND, "no record matches");
    size_t end = 0;
    const ksi_stored_record *stored = ksi_stored_set_next_subject(set, &end);
    if (end < set->count)
        return ksi_fail_several_sheets();

    ksi_sheet sheet = {stored->family, stored->gpu, &stored->method, stored->problem, json_array()};
    ks_status status = KS_OK;
    for (size_t i = 0; i < stored->leader_count && status == KS_OK; i++)
        status = add_leader(stored, &stored->leaders[i], sheet.trials);
    if (status == KS_OK)
        status = ksi_sheet_export(&sheet, format, text);
    json_decref(sheet.trials);
    return status;
}
