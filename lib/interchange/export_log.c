/* Every trial of a recording, as a table or for other tools. */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/sized.h"
#include "base/table.h"
#include "interchange/foreign_writer.h"
#include "interchange/load_recording.h"
#include "model/problem.h"
#include "results/filter.h"

/* The trials of one problem of one recording. */
typedef struct subject {
    const ksi_recording *recording;
    size_t problem;
} subject;

typedef struct selection {
    subject *subjects; /* of the recording begun last, first */
    size_t count, capacity;
} selection;

/* Asks the filter of results, so that a name or a problem means the same to both. */
static ks_status matches(subject candidate, const ks_export_options *filter, bool *matched)
{
    const ksi_recording *recording = candidate.recording;
    const ks_family *family = recording->family;
    const ksi_subject about = {family->name, recording->device->name, family,
                               ksi_problem_to_json(&recording->problems[candidate.problem])};
    ks_status status =
        about.problem ? ksi_filter_matches(filter, &about, matched) : ksi_out_of_memory();
    json_decref(about.problem);
    return status;
}

static ks_status select_subjects(const ksi_recording *recording, const ks_export_options *filter,
                                 selection *selected)
{
    for (; recording; recording = recording->next) {
        for (size_t i = 0; i < recording->problem_count; i++) {
            bool matched;
            KSI_TRY(matches((subject){recording, i}, filter, &matched));
            KSI_TRY(KSI_RESERVE(selected->subjects, selected->capacity, selected->count + 1));
            if (matched)
                selected->subjects[selected->count++] = (subject){recording, i};
        }
    }
    return selected->count > 0 ? KS_OK : ksi_fail(KS_ERROR_NOT_FOUND, "no trial matches");
}

/* Of the trials of one configuration, the search's last. */
static ks_status fill_sheet(subject chosen, ksi_sheet *sheet)
{
    ksi_lookup lookup;
    const ks_problem *problem = &chosen.recording->problems[chosen.problem];
    ks_status status = ksi_lookup_fill(chosen.recording, problem, &lookup);
    for (size_t i = 0; status == KS_OK && i < lookup.space->count; i++)
        if (json_array_append_new(sheet->trials, ksi_trial_to_json(lookup.timed[i])) != 0)
            status = ksi_out_of_memory();
    ksi_lookup_clear(&lookup);
    sheet->problem = ksi_problem_to_json(problem);
    return status == KS_OK && !sheet->problem ? ksi_out_of_memory() : status;
}

static ks_status export_sheet(const selection *selected, ks_format format, char **text)
{
    /* Earlier runs of the same subject, with another source or method, are passed over. */
    const ksi_recording *latest = selected->subjects[0].recording;
    const ks_problem *problem = &latest->problems[selected->subjects[0].problem];
    for (size_t i = 1; i < selected->count; i++) {
        const ksi_recording *other = selected->subjects[i].recording;
        ks_problem its = other->problems[selected->subjects[i].problem];
        its.family = problem->family;
        if (strcmp(other->family->name, latest->family->name) != 0 ||
            strcmp(other->device->name, latest->device->name) != 0 ||
            !ksi_problem_equal(&its, problem))
            return ksi_fail_several_sheets();
    }
    ksi_sheet sheet = {latest->family->name, latest->device->name, &latest->method,
                       .trials = json_array()};
    ks_status status = fill_sheet(selected->subjects[0], &sheet);
    if (status == KS_OK)
        status = ksi_sheet_export(&sheet, format, text);
    json_decref(sheet.problem);
    json_decref(sheet.trials);
    return status;
}

/* A table has a column for every parameter and every signal that any of its trials has. */
typedef struct layout {
    json_t *parameters, *signals; /* sets of names, in the order of their first use */
    ksi_table table;
} layout;

typedef ks_status row_fn(layout *, const ksi_recording *, const ksi_recorded_trial *);

static ks_status for_each_row(const selection *selected, row_fn *visit, layout *columns)
{
    for (size_t i = 0; i < selected->count; i++) {
        const ksi_recording *recording = selected->subjects[i].recording;
        for (size_t j = 0; j < recording->trial_count; j++)
            if (recording->trials[j].problem == selected->subjects[i].problem)
                KSI_TRY(visit(columns, recording, &recording->trials[j]));
    }
    return KS_OK;
}

static ks_status note_columns(layout *columns, const ksi_recording *recording,
                              const ksi_recorded_trial *entry)
{
    int failed = 0;
    for (size_t i = 0; i < recording->family->parameter_count; i++)
        failed |= json_object_set(columns->parameters, recording->family->parameters[i].name,
                                  json_null());
    for (size_t i = 0; i < entry->trial->signal_count; i++)
        failed |= json_object_set(columns->signals, entry->trial->signals[i].name, json_null());
    return failed ? ksi_out_of_memory() : KS_OK;
}

/* A number keeps all its digits. NULL and NaN leave the cell empty. */
static void add_value(ksi_table *table, const ks_value *value)
{
    if (!value || (value->type == KS_VALUE_REAL && !isfinite(value->real))) {
        ksi_table_text(table, NULL);
        return;
    }
    ksi_text text = {0};
    ksi_value_print(&text, value);
    (value->type == KS_VALUE_STRING ? ksi_table_take : ksi_table_take_number)(table, &text);
}

static ks_status add_row(layout *columns, const ksi_recording *recording,
                         const ksi_recorded_trial *entry)
{
    const ks_trial *trial = entry->trial;
    ksi_table *table = &columns->table;
    ksi_text problem = {0};
    ksi_problem_print(&problem, &trial->problem);
    ksi_table_text(table, recording->family->name);
    ksi_table_text(table, recording->device->name);
    ksi_table_take(table, &problem);
    ksi_table_text(table, ksi_phase_names[entry->phase]);
    ksi_table_text(table, ks_outcome_name(trial->outcome));
    ksi_table_number(table, trial->time_us, 3);
    ksi_table_number(table, trial->spread, 4);
    ksi_table_text(table, trial->evidence ? ks_bottleneck_name(trial->bottleneck) : NULL);
    ksi_table_text(table, trial->failure);

    const char *name;
    json_t *unused;
    json_object_foreach (columns->parameters, name, unused) {
        add_value(table, ks_config_value(&trial->config, name));
    }
    json_object_foreach (columns->signals, name, unused) {
        add_value(table, &(ks_value){KS_VALUE_REAL, .real = ks_trial_signal(trial, name)});
    }
    return KS_OK;
}

static ks_status print_table(const selection *selected, layout *columns, ks_format format,
                             char **text)
{
    static const char *const fixed[] = {"family",  "gpu",    "problem",    "phase",  "outcome",
                                        "time_us", "spread", "bottleneck", "failure"};
    KSI_TRY(for_each_row(selected, note_columns, columns));
    size_t count = KSI_COUNT(fixed);
    const char **names =
        calloc(count + json_object_size(columns->parameters) + json_object_size(columns->signals),
               sizeof *names);
    if (!names)
        return ksi_out_of_memory();
    memcpy(names, fixed, sizeof fixed);
    const char *name;
    json_t *unused;
    json_object_foreach (columns->parameters, name, unused) {
        names[count++] = name;
    }
    json_object_foreach (columns->signals, name, unused) {
        names[count++] = name;
    }
    columns->table = (ksi_table){names, .column_count = count};
    for_each_row(selected, add_row, columns);
    ks_status status = ksi_table_to_string(&columns->table, format, text);
    free(names);
    return status;
}

static ks_status export_table(const selection *selected, ks_format format, char **text)
{
    layout columns = {.parameters = json_object(), .signals = json_object()};
    ks_status status = print_table(selected, &columns, format, text);
    json_decref(columns.parameters);
    json_decref(columns.signals);
    return status;
}

ks_status ks_trial_log_export(const char *path, const ks_export_options *given, char **text)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(path);
    ks_export_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    if (options.format == KS_FORMAT_C_HEADER)
        return ksi_fail(KS_ERROR_UNSUPPORTED, "a header is made from results; import %s first",
                        path);
    ksi_recording *recording;
    KSI_TRY(ksi_recording_load(path, &recording));

    selection selected = {0};
    ks_status status = select_subjects(recording, &options, &selected);
    if (status == KS_OK)
        status = ksi_is_sheet_format(options.format)
                     ? export_sheet(&selected, options.format, text)
                     : export_table(&selected, options.format, text);
    free(selected.subjects);
    ksi_recording_release(recording);
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "%s", path);
}
