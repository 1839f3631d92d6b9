#include "interchange/importer.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/timestamp.h"
#include "model/problem.h"
#include "model/recorded_family.h"

/* NULL if it is absent. A unit must end its word: "ms/step" is no rate. */
static const char *find_clue(const char *name, const char *clue)
{
    const char *at = name;
    while ((at = ksi_find_word(at, clue)) && clue[0] == '/' &&
           isalpha((unsigned char)at[strlen(clue)]))
        at++;
    return at;
}

/* The first clue in the name decides, as in "energy/flops", unless the name is an efficiency. */
bool ksi_import_guess_objective(const char *name, ksi_method *method)
{
    static const struct {
        const char *part;
        bool maximize;
    } clues[] = {
        {"/s", true},     {"/sec", true},   {"/second", true}, {"/w", true},      {"/watt", true},
        {"/j", true},     {"/joule", true}, {"flops", true},   {"fitness", true}, {"energy", false},
        {"power", false}, {"cost", false},  {"loss", false},
    };
    const char *first = ksi_find_word(name, "efficiency") ? name : NULL;
    bool maximize = true;
    for (size_t i = 0; i < KSI_COUNT(clues); i++) {
        const char *at = find_clue(name, clues[i].part);
        if (at && (!first || at < first))
            first = at, maximize = clues[i].maximize;
    }
    if (first)
        method->objective = name, method->maximize = maximize;
    return first;
}

static bool means_time(const char *objective)
{
    return strcmp(objective, "time") == 0 || strcmp(objective, "time_us") == 0;
}

ks_status ksi_import_check_objective(const ksi_importer *importer)
{
    const ks_import_options *options = &importer->options;
    KSI_TRY(ksi_check_utf8(options->objective, "the objective"));
    if (options->objective && !*options->objective)
        return ksi_fail(KS_ERROR_ARGUMENT, "the objective's name is empty");
    if (options->maximize && (!options->objective || means_time(options->objective)))
        return ksi_fail(KS_ERROR_ARGUMENT, "to maximize, name an objective other than time");
    ksi_method usual;
    if (options->objective && !options->maximize &&
        ksi_import_guess_objective(options->objective, &usual) && usual.maximize)
        ksi_log(KS_LOG_WARNING, "%s: the least %s wins, since it is not to be maximized",
                importer->path, options->objective);
    return KS_OK;
}

bool ksi_import_given_objective(const ksi_importer *importer, ksi_method *method)
{
    const char *objective = importer->options.objective;
    if (objective) {
        method->objective = means_time(objective) ? NULL : objective;
        method->maximize = importer->options.maximize;
    }
    return objective;
}

void ksi_import_warn_of_objective(const ksi_importer *importer, const char *stated)
{
    ksi_log(KS_LOG_WARNING,
            "%s: ranking by time, since it is not clear how to rank by %s; name it as the "
            "objective, and say whether to maximize it",
            importer->path, stated);
}

static size_t count_sizes(json_t *problem)
{
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach (problem, name, value) {
        count += json_is_number(value);
    }
    return count;
}

/* The name that the file gives its size at that place, or the bare one. */
static const char *size_name(json_t *stated, size_t index)
{
    size_t seen = 0;
    const char *name;
    json_t *value;
    json_object_foreach (stated, name, value) {
        if (json_is_number(value) && seen++ == index)
            return name;
    }
    return ksi_bare_size_names[index];
}

static bool read_size(const char *text, int64_t *size)
{
    return ksi_parse_integer(text, size) && *size >= 0 && !ksi_may_be_thousands(text);
}

static ks_status read_named_field(const char *name, const char *value, json_t **problem)
{
    int64_t size;
    double number;
    if (!*name || !*value || json_object_get(*problem, name))
        return KS_ERROR_ARGUMENT;
    if (ksi_same_word(name, "dtype")) {
        if (ksi_dtype_parse(value) == KS_DTYPE_NONE)
            return KS_ERROR_ARGUMENT;
        ksi_json_put(problem, "dtype", json_string(ks_dtype_name(ksi_dtype_parse(value))));
    } else if (!ksi_parse_real(value, &number)) {
        ksi_json_put(problem, name, json_string(value));
    } else if (read_size(value, &size)) {
        ksi_json_put(problem, name, json_integer(size));
    } else {
        return KS_ERROR_ARGUMENT;
    }
    return KS_OK;
}

static ks_status read_field(json_t *stated, char *field, json_t **problem)
{
    if (strchr(field, '=')) {
        const char *name = ksi_trim(strsep(&field, "="));
        return read_named_field(name, ksi_trim(field), problem);
    }
    if (*field && count_sizes(*problem) > 0) /* as the end of n=4,096 */
        return KS_ERROR_ARGUMENT;
    for (size_t i = 0; field && (i > 0 || *field); i++) {
        int64_t size;
        if (i == KSI_MAX_SIZES || !read_size(ksi_trim(strsep(&field, "xX")), &size))
            return KS_ERROR_ARGUMENT;
        ksi_json_put(problem, size_name(stated, i), json_integer(size));
    }
    return KS_OK;
}

static ks_status read_problem_option(const char *text, json_t *stated, json_t **problem)
{
    char *fields;
    KSI_TRY(ksi_copy_string(text, &fields));
    ks_status status = KS_OK;
    for (char *rest = fields; rest && status == KS_OK;)
        status = read_field(stated, ksi_problem_next_field(&rest), problem);
    free(fields);
    if (status != KS_OK)
        return ksi_fail(status, "\"%s\" is no problem, as 512x512 or m=512,n=512,dtype=f32 is",
                        text);
    return KS_OK;
}

/* An option may rename one thing in a file. To give two the same name would pool their times. Takes
 * over `stated`. */
static ks_status override(ksi_importer *importer, const char *what, json_t *stated,
                          const char *option)
{
    const json_t *earlier = json_object_get(importer->overridden, what);
    bool differs = stated && earlier && !json_equal(earlier, stated);
    if (json_object_set_new(importer->overridden, what, stated) != 0)
        return ksi_out_of_memory();
    if (differs)
        return ksi_fail(KS_ERROR_ARGUMENT, "it holds several %s, which cannot all be %s", what,
                        option);
    return KS_OK;
}

/* What the file says of the fields that `given` replaces. */
static json_t *replaced_fields(json_t *stated, const json_t *given, bool replaces_sizes)
{
    json_t *replaced = json_object(), *value;
    const char *name;
    json_object_foreach (stated, name, value) {
        if (json_object_get(given, name) || (replaces_sizes && json_is_number(value)))
            ksi_json_put(&replaced, name, json_incref(value));
    }
    return replaced;
}

/* Sizes in the options replace all of the file's; any other field replaces just its namesake. */
static ks_status settle_problem(ksi_importer *importer, json_t *stated, json_t **problem)
{
    *problem = json_object();
    const char *option = importer->options.problem;
    KSI_TRY(read_problem_option(option, stated, problem));
    bool replaces_sizes = count_sizes(*problem) > 0;
    if (option)
        KSI_TRY(override(importer, "problems", replaced_fields(stated, *problem, replaces_sizes),
                         option));
    const char *name;
    json_t *value;
    json_object_foreach (stated, name, value) {
        if (!json_object_get(*problem, name) && !(replaces_sizes && json_is_number(value)))
            ksi_json_put(problem, name, json_incref(value));
    }
    return *problem ? KS_OK : ksi_out_of_memory();
}

/* Takes over `problem`. */
static json_t *describe_record(const ksi_measurement *found, const char *family,
                               const ks_device_info *gpu, json_t *problem)
{
    const ksi_method *method = &found->method;
    json_t *record = json_pack("{ss ss so ss sb so}", "family", family, "gpu", gpu->name, "problem",
                               problem, "method", method->name, "maximize", method->maximize,
                               "source_hash", ksi_json_hash(found->source_hash));
    if (method->objective)
        ksi_json_put(&record, "objective", json_string(method->objective));
    const struct {
        const char *name;
        int32_t value;
    } counts[] = {{"capability", gpu->capability},
                  {"sm_count", gpu->sm_count},
                  {"driver", method->driver_version},
                  {"nvrtc", method->nvrtc_version}};
    for (size_t i = 0; i < KSI_COUNT(counts); i++)
        if (counts[i].value > 0)
            ksi_json_put(&record, counts[i].name, json_integer(counts[i].value));
    return record;
}

/* Gives the record of which `description` is the key, and begins it if need be. */
static json_t *find_record(ksi_importer *importer, json_t *description)
{
    ksi_text key = {0};
    ksi_json_dump(&key, description, JSON_COMPACT);
    json_t *record = key.failed ? NULL : json_object_get(importer->records, key.data);
    if (!key.failed && !record && json_object_set_new(description, "leaders", json_array()) == 0 &&
        json_object_set(importer->records, key.data, description) == 0)
        record = description;
    free(key.data);
    return record;
}

static json_t *leader_to_json(const ksi_measurement *found)
{
    json_t *leader = json_pack("{sO sf}", "config", found->config, "score", found->score);
    if (found->time_us > 0)
        ksi_json_put(&leader, "time_us", json_real(found->time_us));
    if (found->spread >= 0)
        ksi_json_put(&leader, "spread", json_real(round(found->spread * 1e4) / 1e4));
    return leader;
}

static ks_status rank_leader(json_t *leaders, const ksi_measurement *found)
{
    size_t place = 0;
    for (json_t *ahead; (ahead = json_array_get(leaders, place)); place++) {
        double score = ksi_json_number_at(ahead, "score");
        if (found->method.maximize ? found->score > score : found->score < score)
            break;
        if (json_equal(json_object_get(ahead, "config"), found->config))
            return KS_OK;
    }
    if (place == KSI_MAX_LEADERS)
        return KS_OK;
    if (json_array_insert_new(leaders, place, leader_to_json(found)) != 0)
        return ksi_out_of_memory();
    for (size_t i = json_array_size(leaders) - 1; i > place; i--)
        if (json_equal(json_object_get(json_array_get(leaders, i), "config"), found->config))
            json_array_remove(leaders, i);
    json_array_remove(leaders, KSI_MAX_LEADERS);
    return KS_OK;
}

static ks_status add_on_gpu(ksi_importer *importer, const ksi_measurement *found,
                            const char *family, const ks_device_info *gpu)
{
    json_t *problem;
    ks_status status = settle_problem(importer, found->problem, &problem);
    if (status != KS_OK) {
        json_decref(problem);
        return status;
    }
    json_t *description = describe_record(found, family, gpu, problem);
    json_t *record = find_record(importer, description);
    json_decref(description);
    if (!record)
        return ksi_out_of_memory();
    if (found->at > 0) {
        ksi_text at = {0};
        ksi_print_timestamp(&at, found->at);
        bool dated =
            !at.failed && json_object_set_new(record, "measured_at", json_string(at.data)) == 0;
        free(at.data);
        if (!dated)
            return ksi_out_of_memory();
    }
    return rank_leader(json_object_get(record, "leaders"), found);
}

ks_status ksi_import_add(ksi_importer *importer, const ksi_measurement *found)
{
    const char *family = importer->options.family ? importer->options.family : found->family;
    const char *gpu = importer->options.gpu;
    if (!family || *family == '\0')
        return ksi_fail(KS_ERROR_ARGUMENT, "it does not name its kernel; give the family's name");
    if (!gpu && !found->gpu)
        return ksi_fail(KS_ERROR_ARGUMENT, "it does not name its GPU; give the GPU's name");
    if (!isfinite(found->score)) {
        if (found->time_us > 0 && importer->unscored++ == 0) /* otherwise it failed to run */
            snprintf(importer->lacked, sizeof importer->lacked, "%s", found->method.objective);
        return KS_OK;
    }
    if (importer->options.family && found->family)
        KSI_TRY(override(importer, "kernels", json_string(found->family), family));
    if (gpu && found->gpu)
        KSI_TRY(override(importer, "GPUs", json_string(found->gpu->name), gpu));

    ks_device *named = NULL;
    if (gpu)
        KSI_TRY(ks_device_from_name(gpu, &named));
    ks_status status = add_on_gpu(importer, found, family, gpu ? &named->info : found->gpu);
    ks_device_release(named);
    return status;
}
