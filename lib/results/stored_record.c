#include "results/stored_record.h"

#include <math.h>
#include <stdlib.h>

#include "base/timestamp.h"
#include "families/builtin.h"
#include "model/config.h"
#include "model/problem.h"
#include "results/stored_problem.h"

/* The members that this build knows. Any others are kept as they are. */
static const char *const leader_members[] = {"config", "time_us", "spread", "score", NULL};
static const char *const record_members[] = {"family",      "gpu",         "problem",  "leaders",
                                             "method",      "objective",   "maximize", "sizes",
                                             "capability",  "sm_count",    "driver",   "nvrtc",
                                             "source_hash", "measured_at", NULL};

/* NULL if the member is absent or null. The readers below then leave their result as it is. */
static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static ks_status require(const json_t *object, const char *name)
{
    return member(object, name) ? KS_OK : ksi_fail(KS_ERROR_FORMAT, "\"%s\" is missing", name);
}

static ks_status check(bool is_right, const char *name, const char *type)
{
    return is_right ? KS_OK : ksi_fail(KS_ERROR_FORMAT, "\"%s\" must be %s", name, type);
}

static ks_status read_name(const json_t *object, const char *name, char **string)
{
    const json_t *value = member(object, name);
    KSI_TRY(check(!value || json_string_length(value) > 0, name, "a string that is not empty"));
    return ksi_copy_string(json_string_value(value), string);
}

static ks_status read_real(const json_t *object, const char *name, double *real)
{
    const json_t *value = member(object, name);
    *real = value ? json_number_value(value) : NAN;
    return check(!value || json_is_number(value), name, "a number");
}

static ks_status read_count(const json_t *object, const char *name, int32_t *count)
{
    const json_t *value = member(object, name);
    int64_t whole = 0;
    KSI_TRY(check(!value || (ksi_json_integer(value, &whole) && whole >= 0 && whole <= INT32_MAX),
                  name, "a whole number that is not negative"));
    *count = (int32_t)whole;
    return KS_OK;
}

static ks_status read_hash(const json_t *object, const char *name, uint64_t *hash)
{
    const json_t *value = member(object, name);
    char *end = NULL;
    if (json_string_length(value) > 0)
        *hash = strtoull(json_string_value(value), &end, 16);
    return check(!value || (end && *end == '\0'), name, "hexadecimal digits");
}

static ks_status read_date(const json_t *object, const char *name, int64_t *microseconds)
{
    const json_t *value = member(object, name);
    const char *text = json_string_value(value);
    return check(!value || (text && ksi_parse_timestamp(text, microseconds)), name,
                 "a time such as \"2026-01-31T12:00:00Z\"");
}

static ks_status read_method(const json_t *json, ksi_method *method)
{
    const json_t *maximize = member(json, "maximize");
    KSI_TRY(check(!maximize || json_is_boolean(maximize), "maximize", "true or false"));
    method->maximize = json_is_true(maximize);
    KSI_TRY(read_name(json, "method", (char **)&method->name));
    KSI_TRY(read_name(json, "objective", (char **)&method->objective));
    KSI_TRY(read_count(json, "driver", &method->driver_version));
    return read_count(json, "nvrtc", &method->nvrtc_version);
}

static ks_status read_leader(json_t *json, const ksi_method *method, ksi_stored_leader *leader)
{
    KSI_TRY(check(json_is_object(json), "leaders", "objects"));
    KSI_TRY(require(json, "config"));
    KSI_TRY(check(json_is_object(member(json, "config")), "config", "an object"));
    KSI_TRY(read_real(json, "time_us", &leader->time_us));
    KSI_TRY(read_real(json, "spread", &leader->spread));
    KSI_TRY(read_real(json, "score", &leader->score));
    bool only_scored = isnan(leader->time_us) && !isnan(leader->score);
    KSI_TRY(check(leader->time_us > 0 || only_scored, "time_us", "a positive number"));
    if (only_scored && !method->objective)
        return ksi_fail(KS_ERROR_FORMAT, "a score needs an \"objective\", or \"time_us\"");
    if (isnan(leader->score))
        leader->score = leader->time_us;

    leader->config = ksi_pack_object(member(json, "config"));
    if (!leader->config)
        return ksi_out_of_memory();
    return ksi_json_other_members(json, leader_members, &leader->unknown);
}

static ks_status make_leaders(ksi_stored_record *stored, size_t count)
{
    stored->leaders = calloc(count, sizeof *stored->leaders);
    if (!stored->leaders)
        return ksi_out_of_memory();
    stored->leader_count = count;
    return KS_OK;
}

static ks_status read_record(json_t *json, ksi_stored_record *stored)
{
    enum { REQUIRED_MEMBERS = 5 };
    if (!json_is_object(json))
        return ksi_fail(KS_ERROR_FORMAT, "records must be objects");
    for (size_t i = 0; i < REQUIRED_MEMBERS; i++)
        KSI_TRY(require(json, record_members[i]));
    KSI_TRY(read_name(json, "family", &stored->family));
    KSI_TRY(read_name(json, "gpu", &stored->gpu));
    KSI_TRY(read_method(json, &stored->method));
    KSI_TRY(read_count(json, "capability", &stored->capability));
    KSI_TRY(read_count(json, "sm_count", &stored->sm_count));
    KSI_TRY(read_hash(json, "source_hash", &stored->source_hash));
    KSI_TRY(read_date(json, "measured_at", &stored->measured_at));

    json_t *problem = member(json, "problem"), *sizes = member(json, "sizes");
    KSI_TRY(check(json_is_object(problem), "problem", "an object"));
    KSI_TRY(check(!sizes || json_is_array(sizes), "sizes", "an array"));
    stored->problem = ksi_stored_problem_in_order(problem, sizes);

    const json_t *leaders = member(json, "leaders");
    KSI_TRY(check(json_array_size(leaders) > 0, "leaders", "an array that is not empty"));
    KSI_TRY(make_leaders(stored, json_array_size(leaders)));
    for (size_t i = 0; i < stored->leader_count; i++)
        KSI_TRY(read_leader(json_array_get(leaders, i), &stored->method, &stored->leaders[i]));
    return ksi_json_other_members(json, record_members, &stored->unknown);
}

/* Digits past these are noise, and would only lengthen the file. */
static double to_digits(double value, int digits)
{
    if (!isnormal(value) || fabs(value) < 1e-12)
        return value;
    double scale = pow(10, fmax(digits - ceil(log10(fabs(value))), 0));
    return round(value * scale) / scale;
}

static ks_status copy_leader(const ksi_leader *from, const ksi_method *method,
                             ksi_stored_leader *leader)
{
    if (!(isfinite(from->time_us) && from->time_us > 0))
        return ksi_fail(KS_ERROR_ARGUMENT, "a stored time must be a positive number");
    bool scored = method->objective && isfinite(from->score);
    /* Other kernels' parameters would make a file half again as long, and as slow to open. */
    json_t *config = ksi_config_to_json(&from->config);
    const ks_family *family = from->config.family;
    for (size_t i = 0; i < family->parameter_count; i++)
        if (ksi_config_ignores(&from->config, i))
            json_object_del(config, family->parameters[i].name);
    *leader = (ksi_stored_leader){
        .config = ksi_pack_object(config),
        .time_us = to_digits(from->time_us, 6),
        .spread = to_digits(from->spread, 2),
        .score = to_digits(scored ? from->score : from->time_us, 6),
    };
    json_decref(config);
    return leader->config ? KS_OK : ksi_out_of_memory();
}

static ks_status copy_record(const ksi_record *record, ksi_stored_record *stored)
{
    stored->problem = ksi_problem_to_json(&record->problem);
    stored->source_hash = record->source_hash;
    stored->capability = record->capability;
    stored->sm_count = record->sm_count;
    stored->measured_at = record->measured_at;
    stored->method = record->method;
    stored->method.name = stored->method.objective = NULL;
    KSI_TRY(ksi_copy_string(record->method.name, (char **)&stored->method.name));
    KSI_TRY(ksi_copy_string(record->method.objective, (char **)&stored->method.objective));
    KSI_TRY(ksi_copy_string(record->problem.family->name, &stored->family));
    KSI_TRY(ksi_copy_string(record->gpu, &stored->gpu));
    KSI_TRY(make_leaders(stored, record->leader_count));
    for (size_t i = 0; i < record->leader_count; i++)
        KSI_TRY(copy_leader(&record->leaders[i], &record->method, &stored->leaders[i]));
    return KS_OK;
}

/* A user's kernel may be called gemm too. Its records have a source hash, and other parameters. */
static const ks_family *find_builtin(const ksi_stored_record *stored)
{
    const ks_family *named = ksi_builtin_named(stored->family);
    ks_config config;
    bool is_users = named && stored->source_hash &&
                    ksi_config_from_packed(named, stored->leaders[0].config, &config) != KS_OK;
    return is_users ? NULL : named;
}

static ks_status complete(ksi_stored_record *stored, const char *source)
{
    if (!stored->problem)
        return ksi_out_of_memory();
    stored->builtin = find_builtin(stored);
    KSI_TRY(ksi_stored_problem_key(stored->builtin, stored->problem, &stored->problem_key));
    return ksi_copy_string(source, &stored->source);
}

/* From `json`, or else from `record`. */
static ks_status create(json_t *json, const ksi_record *record, const char *source,
                        ksi_stored_record **stored)
{
    *stored = calloc(1, sizeof **stored);
    if (!*stored)
        return ksi_out_of_memory();
    (*stored)->refs = 1;
    ks_status status = record ? copy_record(record, *stored) : read_record(json, *stored);
    if (status == KS_OK)
        status = complete(*stored, source);
    if (status != KS_OK) {
        ksi_stored_release(*stored);
        *stored = NULL;
    }
    return status;
}

ks_status ksi_stored_from_json(json_t *json, const char *source, ksi_stored_record **stored)
{
    return create(json, NULL, source, stored);
}

ks_status ksi_stored_from_record(const ksi_record *record, const char *source,
                                 ksi_stored_record **stored)
{
    return create(NULL, record, source, stored);
}

void ksi_stored_release(ksi_stored_record *stored)
{
    if (!stored || !ksi_unref(&stored->refs))
        return;
    for (size_t i = 0; i < stored->leader_count; i++) {
        ksi_packed_object_release(stored->leaders[i].config);
        free(stored->leaders[i].unknown);
    }
    free(stored->leaders);
    free(stored->family);
    free(stored->gpu);
    json_decref(stored->problem);
    free(stored->problem_key);
    free((char *)stored->method.name);
    free((char *)stored->method.objective);
    free(stored->source);
    free(stored->unknown);
    free(stored);
}

static void print_string(ksi_text *text, const char *before, const char *string)
{
    ksi_text_add(text, before, strlen(before));
    ksi_json_print_string(text, string);
}

static void print_real(ksi_text *text, const char *name, double value)
{
    if (isfinite(value)) {
        ksi_text_printf(text, ",\"%s\":", name);
        ksi_text_real(text, value);
    }
}

static void print_count(ksi_text *text, const char *name, int32_t count)
{
    if (count > 0)
        ksi_text_printf(text, ",\"%s\":%d", name, count);
}

/* Lists the sizes by name if there are several, since a tool that sorts keys loses their order. */
static void print_size_order(ksi_text *text, json_t *problem)
{
    size_t count = 0, printed = 0;
    const char *name;
    json_t *value;
    json_object_foreach (problem, name, value) {
        count += json_is_number(value);
    }
    if (count < 2)
        return;
    json_object_foreach (problem, name, value) {
        if (json_is_number(value))
            print_string(text, printed++ ? "," : ",\"sizes\":[", name);
    }
    ksi_text_printf(text, "]");
}

static void print_leader(ksi_text *text, const ksi_stored_leader *leader)
{
    json_t *config = ksi_unpack_object(leader->config);
    ksi_text_printf(text, "{\"config\":");
    ksi_json_print(text, config);
    json_decref(config);
    print_real(text, "time_us", leader->time_us);
    print_real(text, "spread", leader->spread);
    print_real(text, "score", leader->score != leader->time_us ? leader->score : NAN);
    ksi_text_printf(text, "%s}", leader->unknown ? leader->unknown : "");
}

void ksi_stored_print(ksi_text *text, const ksi_stored_record *stored)
{
    print_string(text, "{\"family\":", stored->family);
    print_string(text, ",\"gpu\":", stored->gpu);
    ksi_text_printf(text, ",\"problem\":");
    ksi_json_print(text, stored->problem);
    for (size_t i = 0; i < stored->leader_count; i++) {
        ksi_text_printf(text, i ? "," : ",\"leaders\":[");
        print_leader(text, &stored->leaders[i]);
    }
    print_string(text, "],\"method\":", stored->method.name);
    if (stored->method.objective)
        print_string(text, ",\"objective\":", stored->method.objective);
    if (stored->method.maximize)
        ksi_text_printf(text, ",\"maximize\":true");
    print_size_order(text, stored->problem);
    print_count(text, "capability", stored->capability);
    print_count(text, "sm_count", stored->sm_count);
    print_count(text, "driver", stored->method.driver_version);
    print_count(text, "nvrtc", stored->method.nvrtc_version);
    if (stored->source_hash)
        ksi_text_printf(text, ",\"source_hash\":\"%016llx\"",
                        (unsigned long long)stored->source_hash);
    if (stored->measured_at) {
        ksi_text_printf(text, ",\"measured_at\":\"");
        ksi_print_timestamp(text, stored->measured_at);
        ksi_text_printf(text, "\"");
    }
    ksi_text_printf(text, "%s}", stored->unknown ? stored->unknown : "");
}

int ksi_stored_compare(const ksi_stored_record *a, const ksi_stored_record *b)
{
    int order = strcmp(a->family, b->family);
    if (order == 0)
        order = ksi_gpu_name_compare(a->gpu, b->gpu);
    if (order == 0)
        order = a->sm_count - b->sm_count;
    if (order == 0)
        order = strverscmp(a->problem_key, b->problem_key);
    return order ? order : ksi_method_compare(&a->method, &b->method);
}
