/* Two formats that keep only the best configurations, for many GPUs and sizes. Both have a header
 * and then records: Kernel Tuner's store_results as one object, Kernel Launcher's as JSON Lines. */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/json_cursor.h"
#include "interchange/foreign_reader.h"
#include "interchange/import_wisdom.h"
#include "model/recorded_family.h"

bool ksi_is_wisdom(const char *data)
{
    return strstr(data, "\"tunable_parameters\"") && !strstr(data, "\"tune_params_keys\"");
}

static ks_status read_header(const ksi_importer *importer, const json_t *header,
                             ksi_measurement *common)
{
    bool is_stored = json_object_get(header, "data") != NULL;
    const char *objective = ksi_json_string_at(header, "objective");
    const char *version = ksi_json_string_at(header, is_stored ? "version_number" : "version");
    const json_t *higher_is_better = json_object_get(header, "objective_higher_is_better");
    *common = (ksi_measurement){
        .family = ksi_json_string_at(header, is_stored ? "kernel_name" : "key"),
        .method.name = is_stored ? "kernel-tuner" : "kernel-launcher",
        .spread = NAN,
    };
    if (version && strncmp(version, "1.", 2) != 0)
        return ksi_fail(KS_ERROR_FORMAT, "it has version %s, and only 1.0 is known", version);
    if (json_array_size(json_object_get(header, "tunable_parameters")) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "its header must list the tunable_parameters");
    if (is_stored && !json_is_array(json_object_get(header, "data")))
        return ksi_fail(KS_ERROR_FORMAT, "data must be a list");

    ksi_method *method = &common->method;
    if (ksi_import_given_objective(importer, method) || !objective ||
        strcmp(objective, "time") == 0)
        return KS_OK;
    if (json_is_boolean(higher_is_better)) {
        method->objective = objective;
        method->maximize = json_is_true(higher_is_better);
    } else if (!ksi_import_guess_objective(objective, method)) {
        ksi_import_warn_of_objective(importer, objective);
    }
    return KS_OK;
}

/* `values` has them by name, or in the order of `names`. */
static ks_status read_config(const json_t *names, const json_t *values, json_t **config)
{
    if (json_array_size(values) + json_object_size(values) != json_array_size(names))
        return ksi_fail(KS_ERROR_FORMAT, "it needs a value for each of the header's %zu parameters",
                        json_array_size(names));
    *config = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            return ksi_fail(KS_ERROR_FORMAT, "tunable_parameters must hold names");
        json_t *given =
            json_is_array(values) ? json_array_get(values, i) : json_object_get(values, name);
        ks_value value;
        if (!ksi_value_from_json(given, &value))
            return ksi_fail(KS_ERROR_FORMAT, "%s is no number, boolean or string", name);
        ksi_json_put(config, name, json_incref(given));
    }
    return *config ? KS_OK : ksi_out_of_memory();
}

static ks_status fill_measurement(const json_t *header, const json_t *record,
                                  ksi_measurement *found, ks_device **device)
{
    const json_t *values = json_object_get(record, "config");
    KSI_TRY(read_config(json_object_get(header, "tunable_parameters"),
                        values ? values : json_object_get(record, "tunable_parameters"),
                        &found->config));
    found->problem = ksi_foreign_problem(json_object_get(record, "problem_size"));
    if (!found->problem)
        return ksi_out_of_memory();
    if (json_object_size(found->problem) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "its problem_size must be whole numbers");

    const json_t *environment = json_object_get(record, "environment");
    const char *gpu = ksi_json_string_at(environment ? environment : record, "device_name");
    if (gpu && *gpu)
        KSI_TRY(ks_device_from_name(gpu, device));
    found->gpu = ks_device_get_info(*device);

    /* A failure has its name in place of a time, or 1e20 in old files. */
    const char *objective = found->method.objective;
    double milliseconds = ksi_foreign_number(json_object_get(record, "time"));
    found->time_us = milliseconds > 0 && milliseconds < 1e20 ? 1e3 * milliseconds : NAN;
    found->score =
        objective ? ksi_foreign_number(json_object_get(record, objective)) : found->time_us;
    if (!json_object_get(record, objective ? objective : "time"))
        return ksi_fail(KS_ERROR_FORMAT, "it has no %s", objective ? objective : "time");
    return KS_OK;
}

static ks_status add_record(ksi_importer *importer, const json_t *header, const json_t *record,
                            ksi_measurement found)
{
    ks_device *device = NULL;
    ks_status status = fill_measurement(header, record, &found, &device);
    if (status == KS_OK)
        status = ksi_import_add(importer, &found);
    json_decref(found.config);
    json_decref(found.problem);
    ks_device_release(device);
    return status;
}

static ks_status read_stored(ksi_importer *importer, const json_t *header, ksi_measurement *common)
{
    KSI_TRY(read_header(importer, header, common));
    const json_t *stored = json_object_get(header, "data");
    for (size_t i = 0; i < json_array_size(stored); i++) {
        ks_status status = add_record(importer, header, json_array_get(stored, i), *common);
        if (status != KS_OK)
            return ksi_fail_in(status, "data[%zu]", i);
    }
    return KS_OK;
}

static ks_status read_lines(ksi_importer *importer, ksi_json_cursor *cursor, json_t **header)
{
    KSI_TRY(ksi_json_next(cursor, header));
    ksi_measurement common;
    ks_status status = read_stored(importer, *header, &common);
    if (status != KS_OK)
        return ksi_fail_in(status, "%s", cursor->name);

    while (ksi_json_more(cursor)) {
        const char *line = cursor->at;
        json_t *record;
        KSI_TRY(ksi_json_next(cursor, &record));
        status = add_record(importer, *header, record, common);
        json_decref(record);
        if (status != KS_OK)
            return ksi_fail_in(status, "%s:%zu", cursor->name, ksi_line_of(cursor->start, line));
    }
    return KS_OK;
}

/* Kernel Launcher skips lines that start with # or //. Spaces keep the lines' numbers as they are.
 */
static void blank_comments(char *text)
{
    while (*(text += strspn(text, " \t\r\n"))) {
        size_t length = strcspn(text, "\r\n");
        if (text[0] == '#' || (text[0] == '/' && text[1] == '/'))
            memset(text, ' ', length);
        text += length;
    }
}

ks_status ksi_import_wisdom(ksi_importer *importer, char *data, size_t size)
{
    blank_comments(data + ksi_bom_length(data, size));
    ksi_blank_python_numbers(data);
    ksi_json_cursor cursor = ksi_json_cursor_over(importer->path, data, size);
    json_t *header = NULL;
    ks_status status = read_lines(importer, &cursor, &header);
    json_decref(header);
    return status;
}
