/* Writing a trial log. */
#include "logs/trial_log.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/numbers.h"
#include "model/config.h"
#include "model/problem.h"
#include "model/provenance.h"

struct ksi_trial_log {
    int descriptor;
    ksi_file_lock lock;
    char *path;
};

static void append_to(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

static json_t *parameters_to_json(const ks_family *family)
{
    json_t *parameters = json_object();
    for (size_t i = 0; i < family->parameter_count; i++) {
        const ks_parameter *parameter = &family->parameters[i];
        json_t *values = json_array();
        for (size_t j = 0; j < parameter->value_count; j++)
            append_to(&values, ksi_value_to_json(&parameter->values[j]));
        ksi_json_put(&parameters, parameter->name, values);
    }
    return parameters;
}

static json_t *family_to_json(const ksi_run_header *header)
{
    const ks_family *family = header->family;
    json_t *hints = json_array();
    for (const ksi_hint *hint = family->hints; hint != family->hints + family->hint_count; hint++)
        append_to(&hints,
                  json_pack("{ss ss si}", "bottleneck", ks_bottleneck_name(hint->bottleneck),
                            "parameter", family->parameters[hint->parameter].name, "direction",
                            hint->direction));

    json_t *json = json_pack("{ss so so so}", "name", family->name, "source_hash",
                             ksi_json_hash(header->source_hash), "parameters",
                             parameters_to_json(family), "hints", hints);
    if (family->test_hash)
        ksi_json_put(&json, "test_hash", ksi_json_hash(family->test_hash));
    json_t *sizes = json_array();
    for (size_t i = 0; i < family->size_count; i++)
        append_to(&sizes, json_string(family->sizes[i].name));
    ksi_json_put(&json, "sizes", sizes);

    ks_config config;
    if (family->ops->default_config && header->problem_count > 0 &&
        ksi_config_default(header->device, &header->problems[0], &config) == KS_OK)
        ksi_json_put(&json, "default", ksi_config_to_json(&config));
    return json;
}

static json_t *gpu_to_json(const ks_device_info *gpu)
{
    return json_pack("{ss si si si si sI sI sI sf}", "name", gpu->name, "capability",
                     gpu->capability, "sm_count", gpu->sm_count, "threads_per_sm",
                     gpu->threads_per_sm, "clock_mhz", gpu->clock_mhz, "shared_bytes_per_block",
                     (json_int_t)gpu->shared_bytes_per_block, "shared_bytes_per_sm",
                     (json_int_t)gpu->shared_bytes_per_sm, "l2_bytes", (json_int_t)gpu->l2_bytes,
                     "memory_bytes_per_second", gpu->memory_bytes_per_second);
}

static json_t *method_to_json(const ksi_method *method)
{
    return json_pack("{ss ss sb si si}", "name", method->name, "objective",
                     method->objective ? method->objective : "time_us", "maximize",
                     method->maximize, "driver", method->driver_version, "nvrtc",
                     method->nvrtc_version);
}

static json_t *limit_to_json(int64_t limit)
{
    return limit == INT64_MAX ? json_null() : json_integer(limit);
}

static json_t *header_to_json(const ksi_run_header *header)
{
    json_t *problems = json_array();
    for (size_t i = 0; i < header->problem_count; i++)
        append_to(&problems,
                  json_pack("{so sf}", "problem", ksi_problem_to_json(&header->problems[i]),
                            "weight", header->weights[i]));
    const ks_budget *budget = header->budget;

    json_t *json = json_pack("{ss si ss}", "format", KSI_TRIAL_LOG_FORMAT, "version",
                             KSI_TRIAL_LOG_VERSION, "library", ks_version());
    ksi_json_put(&json, "started_at_us", json_integer(ksi_microseconds_since_1970()));
    ksi_json_put(&json, "family", family_to_json(header));
    ksi_json_put(&json, "gpu", gpu_to_json(&header->device->info));
    ksi_json_put(&json, "method", method_to_json(header->method));
    ksi_json_put(&json, "strategy", json_string(header->strategy));
    ksi_json_put(&json, "seed", json_integer((json_int_t)header->seed));
    ksi_json_put(&json, "budget",
                 json_pack("{so so so so}", "benchmarks", limit_to_json(budget->benchmarks),
                           "profiles", limit_to_json(budget->profiles), "compiles",
                           limit_to_json(budget->compiles), "seconds",
                           ksi_json_number(budget->seconds)));
    ksi_json_put(&json, "problems", problems);
    return json;
}

/* One write to a line, so that a killed run tears at most its last. Takes over `json`. */
static ks_status write_line(ksi_trial_log *log, json_t *json)
{
    ksi_text line = {0};
    ksi_json_dump(&line, json, JSON_COMPACT);
    ksi_text_add(&line, "\n", 1);
    json_decref(json);
    ks_status status = line.failed ? ksi_out_of_memory() : KS_OK;
    if (status == KS_OK && !ksi_write_all(log->descriptor, line.data, line.length))
        status = ksi_fail_errno("append to", log->path);
    free(line.data);
    return status;
}

static bool measured_alike(const ksi_recording *recording, const ksi_run_header *header)
{
    bool same_code = header->source_hash == header->family->source_hash
                         ? ksi_family_had_hash(header->family, recording->source_hash)
                         : header->source_hash == recording->source_hash;
    return same_code && ksi_gpu_name_compare(recording->device->name, header->device->name) == 0 &&
           strcmp(recording->method.name, header->method->name) == 0 &&
           recording->method.driver_version == header->method->driver_version &&
           recording->method.nvrtc_version == header->method->nvrtc_version;
}

/* Releases all but the latest that was measured as this run will be. */
static ksi_recording *keep_alike(ksi_recording *recordings, const ksi_run_header *header)
{
    ksi_recording **link = &recordings;
    while (*link && !measured_alike(*link, header))
        link = &(*link)->next;
    ksi_recording *alike = *link;
    if (alike) {
        *link = alike->next;
        alike->next = NULL;
    }
    ksi_recording_release(recordings);
    return alike;
}

/* A damaged end is about to be cut off. Part of one line is of no use, but anything longer is kept
 * in FILE.damaged. */
static ks_status keep_copy_of_lines(const char *path, const char *end, size_t size)
{
    const char *newline = memchr(end, '\n', size);
    if (!newline || newline == end + size - 1)
        return KS_OK;
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s.damaged", path);
    struct stat log;
    mode_t mode = stat(path, &log) == 0 ? log.st_mode & DEFFILEMODE : S_IRUSR | S_IWUSR;
    int descriptor = open(copy, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, mode);
    if (descriptor < 0)
        return ksi_fail_errno("write", copy);
    ks_status status = ksi_write_all(descriptor, end, size) ? KS_OK : ksi_fail_errno("write", copy);
    close(descriptor);
    if (status == KS_OK)
        ksi_log(KS_LOG_WARNING, "%s: its damaged end is moved to %s", path, copy);
    return status;
}

static ks_status pick_up(ksi_trial_log *log, const ksi_run_header *header, const char *data,
                         size_t size, ksi_recording **earlier)
{
    if (!ksi_is_trial_log(data, size) && !ksi_is_torn_header(data, size))
        return ksi_fail(KS_ERROR_FORMAT, "%s is not a trial log, so nothing is added to it",
                        log->path);
    unsigned char first;
    if (pread(log->descriptor, &first, 1, 0) == 1 && first != (unsigned char)data[0])
        return ksi_fail(KS_ERROR_UNSUPPORTED, "%s is compressed: gunzip it to add to it",
                        log->path);

    ksi_recording *all;
    size_t whole = size;
    KSI_TRY(ksi_trial_log_read_to_resume(log->path, data, &whole, header->family, &all));
    *earlier = keep_alike(all, header);

    KSI_TRY(keep_copy_of_lines(log->path, data + whole, size - whole));
    if (ftruncate(log->descriptor, (off_t)whole) != 0 ||
        (whole > 0 && data[whole - 1] != '\n' && !ksi_write_all(log->descriptor, "\n", 1)))
        return ksi_fail_errno("append to", log->path);
    return KS_OK;
}

static ks_status take_file(ksi_trial_log *log, const ksi_run_header *header,
                           ksi_recording **earlier)
{
    struct stat file;
    log->descriptor = open(log->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
    if (log->descriptor < 0 || fstat(log->descriptor, &file) != 0)
        return ksi_fail_errno("open", log->path);
    if (!S_ISREG(file.st_mode))
        return KS_OK;
    if (!ksi_file_lock_try_in_place(log->path, &log->lock))
        return ksi_fail(KS_ERROR_IO, "another run is writing %s: give each run a log of its own",
                        log->path);

    char *data;
    size_t size;
    KSI_TRY(ksi_read_file(log->path, &data, &size));
    ks_status status = size > 0 ? pick_up(log, header, data, size, earlier) : KS_OK;
    free(data);
    return status;
}

ks_status ksi_trial_log_open(const char *path, const ksi_run_header *header, ksi_trial_log **log,
                             ksi_recording **earlier)
{
    *earlier = NULL;
    *log = malloc(sizeof **log);
    if (!*log)
        return ksi_out_of_memory();
    (*log)->descriptor = (*log)->lock.descriptor = -1;
    ks_status status = ksi_copy_string(path, &(*log)->path);
    if (status == KS_OK)
        status = take_file(*log, header, earlier);
    if (status == KS_OK)
        status = write_line(*log, header_to_json(header));
    if (status != KS_OK) {
        ksi_trial_log_close(*log);
        ksi_recording_release(*earlier);
        *log = NULL;
        *earlier = NULL;
    }
    return status;
}

ks_status ksi_trial_log_append(ksi_trial_log *log, const ks_trial *trial, ksi_phase phase,
                               double elapsed_seconds)
{
    if (!log)
        return KS_OK;
    json_t *json = ksi_trial_to_json(trial);
    ksi_json_put(&json, "phase", json_string(ksi_phase_names[phase]));
    ksi_json_put(&json, "elapsed_seconds", json_real(elapsed_seconds));
    return write_line(log, json);
}

ks_status ksi_trial_log_end(ksi_trial_log *log, const ks_run_info *info, const char *stop,
                            ks_trial *const *winners, size_t count)
{
    if (!log)
        return KS_OK;
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        if (winners[i])
            append_to(&list,
                      json_pack("{so so sf}", "problem", ksi_problem_to_json(&winners[i]->problem),
                                "config", ksi_config_to_json(&winners[i]->config), "time_us",
                                winners[i]->time_us));
    return write_line(
        log, json_pack("{ss sI sI sI sf sI sI ss* so}", "stop", stop, "benchmarks",
                       (json_int_t)info->benchmarks, "profiles", (json_int_t)info->profiles,
                       "compiles", (json_int_t)info->compiles, "seconds", info->seconds, "failures",
                       (json_int_t)info->failures, "resumed", (json_int_t)info->resumed,
                       "counters_note", info->counters_note, "winners", list));
}

void ksi_trial_log_close(ksi_trial_log *log)
{
    if (!log)
        return;
    if (log->descriptor >= 0)
        close(log->descriptor);
    ksi_file_lock_drop(&log->lock);
    free(log->path);
    free(log);
}
