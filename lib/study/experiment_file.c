/* Reads and checks an experiment's file. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "families/custom/description_file.h"
#include "signals/collector.h"
#include "signals/timing.h"
#include "study/experiment_problems.h"

enum { FORMAT_VERSION = 1, DEFAULT_SAMPLES = 7, MOST_OF_A_BUDGET = 1000000000, MOST_PRIORS = 256 };

/* `key` tells the items apart; with NULL, they are compared whole. */
static ks_status add_distinct(ks_experiment *experiment, const char *list, const char *key,
                              json_t *item)
{
    KSI_TRY(ksi_plan_add(experiment, list, item));
    const json_t *items = json_object_get(experiment->plan, list);
    for (size_t i = 0; i + 1 < json_array_size(items); i++) {
        const json_t *earlier = json_array_get(items, i);
        if (key ? json_equal(json_object_get(earlier, key), json_object_get(item, key))
                : json_equal(earlier, item))
            return ksi_fail(KS_ERROR_FORMAT, "it has the same %s as %s[%zu]", key ? key : "value",
                            list, i);
    }
    return KS_OK;
}

static bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static ks_status put_hash_of_file(json_t *object, const char *key, const char *path)
{
    char *data;
    size_t size;
    KSI_TRY(ksi_read_file(path, &data, &size));
    json_t *hash = ksi_json_hash(ksi_hash(KSI_HASH_START, data, size));
    free(data);
    return json_object_set_new(object, key, hash) == 0 ? KS_OK : ksi_out_of_memory();
}

static ks_status read_prior(void *user, const json_t *json)
{
    ks_experiment *experiment = user;
    json_t *hashes = json_object_get(experiment->plan, "prior_hashes");
    if (!hashes &&
        json_object_set_new(experiment->plan, "prior_hashes", hashes = json_object()) != 0)
        return ksi_out_of_memory();
    char *path;
    KSI_TRY(ksi_check_shape(json, KSI_TEXT));
    KSI_TRY(ksi_experiment_path(experiment, json_string_value(json), &path));
    ks_status status = ks_selector_add_prior(
        experiment->contenders[experiment->contender_count - 1].selector, path);
    if (status == KS_OK)
        status = put_hash_of_file(hashes, json_string_value(json), path);
    free(path);
    return status;
}

static ks_status create_strategy(ks_experiment *experiment, const json_t *json,
                                 ksi_contender *contender)
{
    ks_selector_options options = {KS_SELECTOR_OPTIONS_INIT,
                                   .without_model = flag_at(json, "without_model"),
                                   .without_prior = flag_at(json, "without_prior")};
    bool has_priors = json_array_size(json_object_get(json, "priors")) > 0;
    if (strcmp(contender->name, "selector") == 0) {
        KSI_TRY(ks_selector_create(&options, &contender->selector));
        return has_priors ? ksi_read_items(json, "priors", MOST_PRIORS, read_prior, experiment)
                          : KS_OK;
    }
    ks_status status = ks_baseline_create(contender->name, &contender->baseline);
    if (status == KS_ERROR_NOT_FOUND)
        return ksi_fail(KS_ERROR_FORMAT, "it is not \"selector\", and %s", ks_last_error());
    if (options.without_model || options.without_prior || has_priors)
        return ksi_fail(KS_ERROR_FORMAT, "only the selector has a model and priors");
    return status;
}

static ks_status read_strategy(void *user, const json_t *json)
{
    static const ksi_member members[] = {
        {"name", KSI_TEXT, true},
        {"label", KSI_TEXT, false},
        {"without_profiles", KSI_FLAG, false},
        {"without_model", KSI_FLAG, false},
        {"without_prior", KSI_FLAG, false},
        {"priors", KSI_LIST, false},
    };
    ks_experiment *experiment = user;
    KSI_TRY(ksi_check_shape(json, KSI_TEXT | KSI_OBJECT));
    if (json_is_object(json))
        KSI_CHECK_MEMBERS(json, members);
    const char *name =
        json_string_value(json_is_object(json) ? json_object_get(json, "name") : json);
    const char *label = ksi_json_string_at(json, "label");

    ksi_contender *contender = &experiment->contenders[experiment->contender_count++];
    *contender = (ksi_contender){.name = name,
                                 .label = label && *label ? label : name,
                                 .without_profiles = flag_at(json, "without_profiles"),
                                 .exhaustive = strcmp(name, "exhaustive") == 0};
    KSI_TRY(create_strategy(experiment, json, contender));

    json_t *planned = json_is_object(json) ? json_deep_copy(json) : json_pack("{ss}", "name", name);
    ksi_json_put(&planned, "label", json_string(contender->label));
    return add_distinct(experiment, "strategies", "label", planned);
}

/* As in "12", "12+3p" or "2.5s". */
static json_t *budget_label(const ks_budget *budget)
{
    static const char *const units[] = {"", "p", "c", "s"};
    const double limits[] = {(double)budget->benchmarks, (double)budget->profiles,
                             (double)budget->compiles, budget->seconds};
    ksi_text text = {0};
    for (size_t i = 0; i < KSI_COUNT(units); i++)
        if (limits[i] > 0)
            ksi_text_printf(&text, "%s%.10g%s", text.length ? "+" : "", limits[i], units[i]);
    json_t *label = text.failed ? NULL : json_string(text.data);
    free(text.data);
    return label;
}

static ks_status read_budget(void *user, const json_t *json)
{
    static const ksi_member members[] = {{"benchmarks", KSI_WHOLE, false},
                                         {"profiles", KSI_WHOLE, false},
                                         {"compiles", KSI_WHOLE, false},
                                         {"seconds", KSI_NUMBER, false}};
    ks_experiment *experiment = user;
    ks_budget *budget = &experiment->budgets[experiment->budget_count++];
    KSI_TRY(ksi_check_shape(json, KSI_WHOLE | KSI_OBJECT));
    if (json_is_object(json))
        KSI_CHECK_MEMBERS(json, members);
    for (size_t i = 0; i < KSI_COUNT(members); i++) {
        const json_t *limit = json_is_object(json) ? json_object_get(json, members[i].key) : json;
        double value = json_number_value(limit);
        bool may_be_zero = strcmp(members[i].key, "profiles") == 0;
        if (limit && (value < 0 || value > MOST_OF_A_BUDGET || (value == 0 && !may_be_zero)))
            return ksi_fail(KS_ERROR_FORMAT, "%s must be above 0, and at most %d", members[i].key,
                            MOST_OF_A_BUDGET);
    }
    *budget = (ks_budget){KS_BUDGET_INIT, .benchmarks = ksi_json_integer_at(json, "benchmarks"),
                          .profiles = ksi_json_integer_at(json, "profiles"),
                          .compiles = ksi_json_integer_at(json, "compiles"),
                          .seconds = json_number_value(json_object_get(json, "seconds"))};
    if (!json_is_object(json))
        ksi_json_integer(json, &budget->benchmarks);
    if (budget->benchmarks == 0 && budget->seconds == 0)
        return ksi_fail(KS_ERROR_FORMAT, "a budget needs benchmarks or seconds");
    if (budget->seconds > 0 && experiment->recording)
        return ksi_fail(KS_ERROR_FORMAT, "replaying takes no time, so seconds cannot limit it");

    return add_distinct(experiment, "budgets", "label",
                        json_pack("{so sI sI sI sf}", "label", budget_label(budget), "benchmarks",
                                  (json_int_t)budget->benchmarks, "profiles",
                                  (json_int_t)budget->profiles, "compiles",
                                  (json_int_t)budget->compiles, "seconds", budget->seconds));
}

static ks_status read_seed(void *experiment, const json_t *json)
{
    int64_t seed;
    if (!ksi_json_integer(json, &seed) || seed < 0)
        return ksi_fail(KS_ERROR_FORMAT, "expected a whole number that is not negative");
    return add_distinct(experiment, "seeds", NULL, json_integer(seed));
}

static ks_status read_seeds(ks_experiment *experiment)
{
    const json_t *json = json_object_get(experiment->file, "seeds");
    if (json_is_array(json))
        return ksi_read_items(experiment->file, "seeds", KSI_MAX_SEEDS, read_seed, experiment);
    int64_t count = json ? ksi_json_integer_at(experiment->file, "seeds") : 1;
    if (count < 1 || count > KSI_MAX_SEEDS)
        return ksi_fail(count < 1 ? KS_ERROR_FORMAT : KS_ERROR_LIMIT,
                        "seeds: give a count from 1 to %d, or a list", KSI_MAX_SEEDS);
    for (int64_t seed = 0; seed < count; seed++)
        KSI_TRY(ksi_plan_add(experiment, "seeds", json_integer(seed)));
    return KS_OK;
}

static ks_status read_timing(ks_experiment *experiment, const json_t *json, bool described)
{
    static const ksi_member members[] = {{"samples", KSI_WHOLE, false},
                                         {"warm_cache", KSI_FLAG, false},
                                         {"method", KSI_TEXT, false},
                                         {"isolate", KSI_FLAG, false},
                                         {"time_limit_seconds", KSI_NUMBER, false}};
    if (json)
        KSI_CHECK_MEMBERS(json, members);
    const json_t *isolate = json_object_get(json, "isolate");
    experiment->collector = (ks_collector_options){
        KS_COLLECTOR_OPTIONS_INIT,
        .samples = json_object_get(json, "samples") ? ksi_json_integer_at(json, "samples")
                                                    : DEFAULT_SAMPLES,
        .counters = ksi_json_string_at(experiment->file, "counters"),
        .objective = "time_us",
        .time_limit_seconds = json_number_value(json_object_get(json, "time_limit_seconds")),
        .warm_cache = flag_at(json, "warm_cache"),
        .timing = ksi_json_string_at(json, "method"),
        .isolate = isolate ? json_is_true(isolate) : described,
    };
    if (experiment->collector.samples < 1)
        return ksi_fail(KS_ERROR_FORMAT, "samples must be above 0");
    if (experiment->collector.timing && !ksi_timing_named(experiment->collector.timing))
        return KS_ERROR_FORMAT;
    return KS_OK;
}

static ks_status load_described_family(ks_experiment *experiment, const char *name)
{
    char *path;
    ks_description *description;
    KSI_TRY(ksi_experiment_path(experiment, name, &path));
    ks_status status = ks_description_load(path, &description);
    free(path);
    if (status == KS_OK)
        status = ks_family_create(description, &experiment->family);
    ks_description_release(description);
    return status == KS_OK ? KS_OK
                           : ksi_fail_in(status, "family: neither built in nor a description");
}

static ks_status read_live(ks_experiment *experiment)
{
    const char *name = ksi_json_string_at(experiment->file, "family");
    if (!name)
        return ksi_fail(KS_ERROR_FORMAT, "\"family\" or \"recording\" is missing");
    bool described = ks_family_builtin(name, &experiment->family) != KS_OK;
    if (described)
        KSI_TRY(load_described_family(experiment, name));
    if (read_timing(experiment, json_object_get(experiment->file, "timing"), described) != KS_OK)
        return ksi_fail_in(KS_ERROR_FORMAT, "timing");
    return ksi_experiment_read_problems(experiment, NULL);
}

static ks_status read_recording(ks_experiment *experiment, ks_collector *recording)
{
    const char *family = ksi_json_string_at(experiment->file, "family");
    if (family && strcmp(family, recording->family->name) != 0)
        return ksi_fail(KS_ERROR_FORMAT, "family: the recording is of %s, not of %s",
                        recording->family->name, family);
    KSI_TRY(put_hash_of_file(experiment->plan, "recording_hash", experiment->recording));
    return ksi_experiment_read_problems(experiment, recording);
}

static ks_status read_replayed(ks_experiment *experiment, const char *name)
{
    if (json_object_get(experiment->file, "timing") ||
        json_object_get(experiment->file, "counters"))
        return ksi_fail(KS_ERROR_FORMAT, "a recording has its own timing and counters");
    ks_collector *recording;
    KSI_TRY(ksi_experiment_path(experiment, name, &experiment->recording));
    ks_status status = ks_collector_replay(experiment->recording, &recording);
    if (status != KS_OK)
        return ksi_fail_in(status, "recording");
    status = read_recording(experiment, recording);
    ks_collector_release(recording);
    return status;
}

static ks_status check_gpu_name(void *user, const json_t *json)
{
    (void)user;
    return ksi_check_shape(json, KSI_TEXT);
}

static ks_status check_file(const json_t *file)
{
    static const ksi_member members[] = {
        {"version", KSI_WHOLE, false},        {"name", KSI_TEXT, false},
        {"description", KSI_TEXT, false},     {"family", KSI_TEXT, false},
        {"recording", KSI_TEXT, false},       {"gpu", KSI_TEXT | KSI_LIST, false},
        {"problems", KSI_LIST, false},        {"workload", KSI_TEXT, false},
        {"split", KSI_OBJECT, false},         {"strategies", KSI_LIST, true},
        {"budgets", KSI_LIST, true},          {"seeds", KSI_WHOLE | KSI_LIST, false},
        {"counters", KSI_TEXT, false},        {"timing", KSI_OBJECT, false},
        {"shipped_results", KSI_FLAG, false}, {"$schema", KSI_TEXT, false},
    };
    if (json_object_get(file, "version") && ksi_json_integer_at(file, "version") != FORMAT_VERSION)
        return ksi_fail(KS_ERROR_FORMAT, "this library reads experiments of version %d",
                        FORMAT_VERSION);
    KSI_CHECK_MEMBERS(file, members);
    return json_is_array(json_object_get(file, "gpu"))
               ? ksi_read_items(file, "gpu", SIZE_MAX, check_gpu_name, NULL)
               : KS_OK;
}

static ks_status read_experiment(ks_experiment *experiment)
{
    const json_t *file = experiment->file;
    KSI_TRY(check_file(file));
    experiment->plan =
        json_pack("{ss? sb s[] s[] s[] s[]}", "counters", ksi_json_string_at(file, "counters"),
                  "shipped_results", flag_at(file, "shipped_results"), "problems", "strategies",
                  "budgets", "seeds");
    if (!experiment->plan)
        return ksi_out_of_memory();
    const char *recording = ksi_json_string_at(file, "recording");
    KSI_TRY(recording ? read_replayed(experiment, recording) : read_live(experiment));
    KSI_TRY(ksi_read_items(file, "strategies", KSI_MAX_STRATEGIES, read_strategy, experiment));
    KSI_TRY(ksi_read_items(file, "budgets", KSI_MAX_BUDGETS, read_budget, experiment));
    KSI_TRY(read_seeds(experiment));

    size_t decisions = experiment->contender_count * experiment->budget_count *
                       json_array_size(json_object_get(experiment->plan, "seeds")) *
                       json_array_size(json_object_get(experiment->plan, "problems"));
    if (decisions > KSI_MAX_DECISIONS)
        return ksi_fail(KS_ERROR_LIMIT,
                        "problems, strategies, budgets and seeds multiply to %zu; the limit is %d",
                        decisions, KSI_MAX_DECISIONS);
    return KS_OK;
}

ks_status ks_experiment_load(const char *path, ks_experiment **experiment)
{
    KSI_REQUIRE_OUT(experiment);
    KSI_REQUIRE(path);
    ks_experiment *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return ksi_out_of_memory();
    ks_status status = ksi_copy_string(path, &loaded->path);
    if (status == KS_OK)
        status = ksi_json_load(path, &loaded->file);
    if (status == KS_OK && (status = read_experiment(loaded)) != KS_OK)
        ksi_prefix_message("%s", path);
    if (status == KS_OK)
        *experiment = loaded;
    else
        ks_experiment_release(loaded);
    return status;
}

void ks_experiment_release(ks_experiment *experiment)
{
    if (!experiment)
        return;
    for (size_t i = 0; i < experiment->contender_count; i++) {
        ks_selector_release(experiment->contenders[i].selector);
        ks_baseline_release(experiment->contenders[i].baseline);
    }
    ks_family_release(experiment->family);
    json_decref(experiment->plan);
    json_decref(experiment->file);
    free(experiment->recording);
    free(experiment->path);
    free(experiment);
}
