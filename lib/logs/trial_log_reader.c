/* Reads a trial log in two passes. The headers come first, because a later run may have added
 * values to a parameter, and a family is made once. */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/members.h"
#include "base/numbers.h"
#include "logs/trial_log.h"
#include "model/config.h"
#include "model/provenance.h"
#include "model/recorded_family.h"
#include "model/value_lists.h"
#include "results/stored_problem.h"

typedef struct logged_run {
    const char *header_text;
    ksi_recording *recording; /* NULL if the run is passed over */
    int64_t started_at;
} logged_run;

typedef struct reader {
    ksi_json_cursor cursor;
    const char *line; /* the start of the one in hand */
    const ks_family *wanted;
    bool by_objective;
    ksi_recording *recordings;
    logged_run *runs;
    size_t run_count, run_capacity;
    size_t current; /* how many headers the second pass has gone by */
    size_t unfit;   /* trials that their family has no place for today */
} reader;

/* Reads the lines that start before `limit`. */
static ks_status for_each_line(reader *log, const char *limit,
                               ks_status (*read)(reader *, json_t *))
{
    ksi_json_cursor *cursor = &log->cursor;
    for (cursor->at = cursor->start; ksi_json_more(cursor) && cursor->at < limit;) {
        log->line = cursor->at;
        json_t *json;
        KSI_TRY(ksi_log_next_line(cursor, &json));
        ks_status status = json ? read(log, json) : KS_OK;
        json_decref(json);
        if (status != KS_OK)
            return ksi_fail_in(status, "%s:%zu", cursor->name,
                               ksi_line_of(cursor->start, log->line));
    }
    return KS_OK;
}

static ks_status check_header(const json_t *header)
{
    if (ksi_json_integer_at(header, "version") < 1)
        return ksi_fail(KS_ERROR_FORMAT, "the header needs a number as its version");
    if (ksi_json_integer_at(header, "version") != KSI_TRIAL_LOG_VERSION)
        return ksi_fail(KS_ERROR_FORMAT,
                        "the log is of version %lld, and this library reads version %d",
                        (long long)ksi_json_integer_at(header, "version"), KSI_TRIAL_LOG_VERSION);
    static const char *const named[] = {"family", "gpu", "method"};
    for (size_t i = 0; i < KSI_COUNT(named); i++)
        if (!ksi_json_string_at(json_object_get(header, named[i]), "name"))
            return ksi_fail(KS_ERROR_FORMAT, "the header does not name its %s", named[i]);
    if (!json_is_object(json_object_get(json_object_get(header, "family"), "parameters")) ||
        !json_is_array(json_object_get(header, "problems")))
        return ksi_fail(KS_ERROR_FORMAT, "the header must list the parameters and the problems");
    return KS_OK;
}

static json_t *field(const json_t *header, const char *part, const char *key)
{
    return json_object_get(json_object_get(header, part), key);
}

static bool same_keys(json_t *a, const json_t *b)
{
    for (void *item = json_object_iter(a); item; item = json_object_iter_next(a, item))
        if (!json_object_get(b, json_object_iter_key(item)))
            return false;
    return json_object_size(a) == json_object_size(b);
}

static bool measured_alike(const json_t *a, const json_t *b)
{
    static const char *const fields[][2] = {
        {"family", "name"}, {"family", "source_hash"}, {"gpu", "name"},
        {"method", "name"}, {"method", "driver"},      {"method", "nvrtc"},
    };
    for (size_t i = 0; i < KSI_COUNT(fields); i++) {
        const json_t *x = field(a, fields[i][0], fields[i][1]);
        const json_t *y = field(b, fields[i][0], fields[i][1]);
        if (json_is_string(x) ? !json_equal(x, y) : json_number_value(x) != json_number_value(y))
            return false;
    }
    return same_keys(field(a, "family", "parameters"), field(b, "family", "parameters"));
}

static ksi_method read_method(const json_t *method)
{
    const char *objective = ksi_json_string_at(method, "objective");
    return (ksi_method){
        .name = ksi_json_string_at(method, "name"),
        .objective = objective && strcmp(objective, "time_us") != 0 ? objective : NULL,
        .maximize = json_is_true(json_object_get(method, "maximize")),
        .driver_version = (int32_t)ksi_json_integer_at(method, "driver"),
        .nvrtc_version = (int32_t)ksi_json_integer_at(method, "nvrtc"),
    };
}

static bool belong_together(const reader *log, const json_t *a, const json_t *b)
{
    const ksi_method x = read_method(json_object_get(a, "method")),
                     y = read_method(json_object_get(b, "method"));
    return measured_alike(a, b) && (!log->by_objective || ksi_method_compare(&x, &y) == 0);
}

static ks_status gather_values(const json_t *header, ksi_value_lists *all)
{
    size_t index;
    const char *name;
    json_t *values, *value;
    json_object_foreach (field(header, "family", "parameters"), name, values) {
        json_array_foreach (values, index, value) {
            KSI_TRY(ksi_value_lists_add(all, name, value));
        }
    }
    return KS_OK;
}

/* Gives a later header the values and problems that only an earlier one has. */
static ks_status inherit(json_t *later, const json_t *earlier)
{
    ksi_value_lists all = {0};
    json_t *problems = json_object_get(earlier, "problems");
    ks_status status = gather_values(later, &all);
    if (status == KS_OK)
        status = gather_values(earlier, &all);
    if (status == KS_OK &&
        ((all.lists && json_object_update(field(later, "family", "parameters"), all.lists) != 0) ||
         json_array_extend(problems, json_object_get(later, "problems")) != 0 ||
         json_object_set(later, "problems", problems) != 0))
        status = ksi_out_of_memory();
    ksi_value_lists_clear(&all);
    return status;
}

/* Puts the recording that the header belongs to at the front. */
static ks_status join_recording(reader *log, json_t *header)
{
    ksi_recording **link = &log->recordings;
    while (*link && !belong_together(log, (*link)->header, header))
        link = &(*link)->next;
    ksi_recording *recording = *link;
    if (recording) {
        KSI_TRY(inherit(header, recording->header));
        json_decref(recording->header);
        *link = recording->next;
    } else if (!(recording = calloc(1, sizeof *recording))) {
        return ksi_out_of_memory();
    }
    recording->header = json_incref(header);
    recording->next = log->recordings;
    log->recordings = recording;
    return KS_OK;
}

static ks_status begin_run(reader *log, json_t *header)
{
    if (!json_object_get(header, "format"))
        return KS_OK;
    KSI_TRY(check_header(header));
    const json_t *about = json_object_get(header, "family");
    bool wanted =
        !log->wanted || (strcmp(ksi_json_string_at(about, "name"), log->wanted->name) == 0 &&
                         ksi_json_hash_at(about, "test_hash") == log->wanted->test_hash);
    if (wanted)
        KSI_TRY(join_recording(log, header));
    KSI_TRY(KSI_RESERVE(log->runs, log->run_capacity, log->run_count + 1));
    log->runs[log->run_count++] = (logged_run){log->line, wanted ? log->recordings : NULL,
                                               ksi_json_integer_at(header, "started_at_us")};
    return KS_OK;
}

static ks_status read_gpu(const json_t *gpu, ks_device **device)
{
    const ks_device_info info = {
        .name = ksi_json_string_at(gpu, "name"),
        .ordinal = -1,
        .capability = (int32_t)ksi_json_integer_at(gpu, "capability"),
        .sm_count = (int32_t)ksi_json_integer_at(gpu, "sm_count"),
        .threads_per_sm = (int32_t)ksi_json_integer_at(gpu, "threads_per_sm"),
        .clock_mhz = (int32_t)ksi_json_integer_at(gpu, "clock_mhz"),
        .shared_bytes_per_block = ksi_json_integer_at(gpu, "shared_bytes_per_block"),
        .shared_bytes_per_sm = ksi_json_integer_at(gpu, "shared_bytes_per_sm"),
        .l2_bytes = ksi_json_integer_at(gpu, "l2_bytes"),
        .memory_bytes_per_second = fmax(ksi_json_number_at(gpu, "memory_bytes_per_second"), 0),
    };
    return ksi_device_create(&info, device);
}

static ks_status read_advice(const json_t *about, ks_family *family)
{
    if (json_object_get(about, "default")) {
        ks_config config;
        KSI_TRY(ksi_config_from_json(family, json_object_get(about, "default"), &config));
        ksi_recorded_family_set_default(family, &config);
    }
    size_t index;
    json_t *given;
    json_array_foreach (json_object_get(about, "hints"), index, given) {
        const char *name = ksi_json_string_at(given, "parameter");
        int parameter = name ? ksi_family_find_parameter(family, name) : -1;
        if (parameter < 0)
            return ksi_fail(KS_ERROR_FORMAT, "hint %zu names no parameter", index + 1);
        const ksi_hint hint = {ksi_bottleneck_parse(ksi_json_string_at(given, "bottleneck")),
                               (size_t)parameter, (int)ksi_json_integer_at(given, "direction")};
        KSI_TRY(ksi_recorded_family_add_hint(family, &hint));
    }
    return KS_OK;
}

static ks_status create_recorded_family(const json_t *header, ks_family **family)
{
    const json_t *about = json_object_get(header, "family"),
                 *sizes = json_object_get(about, "sizes");
    json_t *problems = json_array(), *listed = json_object_get(header, "problems");
    ks_status status = problems ? KS_OK : ksi_out_of_memory();
    for (size_t i = json_array_size(listed); i-- > 0;) { /* the latest run has today's sizes */
        json_t *problem = json_object_get(json_array_get(listed, i), "problem");
        if (problem &&
            json_array_append_new(problems, ksi_stored_problem_in_order(problem, sizes)) != 0)
            status = ksi_out_of_memory();
    }
    if (status == KS_OK)
        status = ksi_recorded_family_create(ksi_json_string_at(about, "name"),
                                            json_object_get(about, "parameters"), problems, family);
    json_decref(problems);
    return status == KS_OK ? read_advice(about, *family) : status;
}

/* A user's family may have a built-in one's name, but hardly its parameters too. */
static ks_family *builtin_like(const json_t *about)
{
    ks_family *family;
    if (ks_family_builtin(ksi_json_string_at(about, "name"), &family) != KS_OK)
        return NULL;
    if (ksi_family_had_parameters(family, json_object_get(about, "parameters")))
        return family;
    ks_family_release(family);
    return NULL;
}

static ks_status read_about(const reader *log, ksi_recording *recording)
{
    const json_t *header = recording->header, *about = json_object_get(header, "family");
    recording->family_named = recording->gpu_named = true;
    recording->source_hash = ksi_json_hash_at(about, "source_hash");
    recording->method = read_method(json_object_get(header, "method"));
    KSI_TRY(read_gpu(json_object_get(header, "gpu"), &recording->device));
    recording->family = log->wanted ? ksi_retain(log->wanted) : builtin_like(about);
    return recording->family ? KS_OK : create_recorded_family(header, &recording->family);
}

/* Whether the trial fails to fit only because the family has changed since. */
static bool is_outdated(const ksi_recording *recording, const json_t *json)
{
    ks_config config;
    const json_t *given = json_object_get(json, "config");
    return json_is_object(given) &&
           ksi_config_from_json(recording->family, given, &config) == KS_ERROR_FORMAT;
}

static ks_status read_trial(reader *log, json_t *json)
{
    if (log->current == 0)
        return ksi_fail(KS_ERROR_FORMAT, "a trial log is JSON Lines that begin with a header");
    if (json_object_get(json, "stop"))
        return KS_OK;
    const logged_run *run = &log->runs[log->current - 1];
    const char *name = ksi_json_string_at(json, "phase");
    size_t phase = 0;
    while (name && phase < KSI_COUNT(ksi_phase_names) && strcmp(name, ksi_phase_names[phase]) != 0)
        phase++;
    if (!name || phase == KSI_COUNT(ksi_phase_names))
        return ksi_fail(KS_ERROR_FORMAT, "a trial's phase must be search, profile or race");

    ks_trial *trial;
    ks_status status = ksi_trial_from_json(run->recording->family, json, &trial);
    if (status == KS_ERROR_FORMAT && is_outdated(run->recording, json)) {
        log->unfit++;
        return KS_OK;
    }
    KSI_TRY(status);
    double elapsed = fmin(fmax(ksi_json_number_at(json, "elapsed_seconds"), 0), 1e9);
    int64_t at = ksi_min(run->started_at, INT64_MAX / 2) + (int64_t)(1e6 * elapsed);
    KSI_TRY(ksi_recording_add(run->recording, trial, (ksi_phase)phase, at));
    if (trial->outcome == KS_OUTCOME_OK && isnan(trial->time_us))
        return ksi_fail(KS_ERROR_FORMAT, "a trial whose outcome is ok needs its time_us");
    return KS_OK;
}

static ks_status read_if_trial(reader *log, json_t *json)
{
    if (log->current < log->run_count && log->runs[log->current].header_text == log->line) {
        log->current++;
        return KS_OK;
    }
    bool passed_over = log->current > 0 && !log->runs[log->current - 1].recording;
    return passed_over ? KS_OK : read_trial(log, json);
}

static ks_status read_all(reader *log)
{
    const char *path = log->cursor.name, *data = log->cursor.start, *end = log->cursor.end;
    const char *last_header = ksi_last_header(data, (size_t)(end - data));
    KSI_TRY(for_each_line(log, last_header ? last_header : data, begin_run));
    for (ksi_recording *recording = log->recordings; recording; recording = recording->next) {
        ks_status status = read_about(log, recording);
        if (status != KS_OK)
            return ksi_fail_in(status == KS_ERROR_ARGUMENT ? KS_ERROR_FORMAT : status, "%s", path);
    }
    KSI_TRY(for_each_line(log, end, read_if_trial));
    if (log->run_count == 0 && !(log->wanted && ksi_is_torn_header(data, (size_t)(end - data))))
        return ksi_fail(KS_ERROR_FORMAT, "%s ends within its header", path);
    if (log->cursor.end < end)
        ksi_log(KS_LOG_WARNING, "%s:%zu: passing over the log's end, which was left unfinished",
                path, ksi_line_of(data, log->cursor.end));
    if (log->unfit)
        ksi_log(KS_LOG_WARNING, "%s: %zu trials are left out, as their family lacks their values",
                path, log->unfit);
    return KS_OK;
}

static ks_status read_log(reader *log, ksi_recording **recording)
{
    ks_status status = read_all(log);
    free(log->runs);
    *recording = status == KS_OK ? log->recordings : NULL;
    if (status != KS_OK)
        ksi_recording_release(log->recordings);
    return status;
}

ks_status ksi_trial_log_read(const char *path, const char *data, size_t size,
                             ksi_recording **recording)
{
    return read_log(&(reader){.cursor = ksi_json_cursor_over(path, data, size)}, recording);
}

ks_status ksi_trial_log_read_by_objective(const char *path, const char *data, size_t size,
                                          ksi_recording **recording)
{
    return read_log(&(reader){ksi_json_cursor_over(path, data, size), .by_objective = true},
                    recording);
}

ks_status ksi_trial_log_read_to_resume(const char *path, const char *data, size_t *size,
                                       const ks_family *family, ksi_recording **recording)
{
    reader log = {ksi_json_cursor_over(path, data, *size), .wanted = family};
    KSI_TRY(read_log(&log, recording));
    *size = (size_t)(log.cursor.end - data);
    return KS_OK;
}
