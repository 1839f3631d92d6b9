#include "study/experiment_problems.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/numbers.h"
#include "model/problem.h"
#include "study/folder.h"

typedef struct reader {
    ks_experiment *experiment;
    const ks_family *family;
    ks_collector *recording;
} reader;

static ks_status check_problem(const reader *self, const ks_problem *problem, const char *text,
                               const char *class_name)
{
    const json_t *listed = json_object_get(self->experiment->plan, "problems");
    if (json_array_size(listed) == KSI_MAX_STUDY_PROBLEMS)
        return ksi_fail(KS_ERROR_LIMIT, "there are more than %d problems", KSI_MAX_STUDY_PROBLEMS);
    if (ksi_find_by(listed, "problem", text) != KSI_NOWHERE)
        return ksi_fail(KS_ERROR_FORMAT, "%s is listed twice", text);
    if (strcmp(class_name, KSI_ALL_CLASSES) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "summaries need the class name \"%s\" for their totals",
                        class_name);
    if (self->recording && isnan(ks_collector_optimum_us(self->recording, problem)))
        return ksi_fail(KS_ERROR_NOT_FOUND, "the recording has no time for %s", text);
    return KS_OK;
}

/* "Tall" and "tall" are one class, which keeps its first spelling. */
static const char *known_class(const reader *self, const char *name)
{
    const json_t *listed = json_object_get(self->experiment->plan, "problems");
    for (size_t i = 0; i < json_array_size(listed); i++)
        if (strcasecmp(ksi_item_text(listed, i, "class"), name) == 0)
            return ksi_item_text(listed, i, "class");
    return name;
}

static ks_status add_problem(const reader *self, const ks_problem *problem, const char *label)
{
    char *text, *copy;
    KSI_TRY(ksi_copy_string(label, &copy));
    const char *class_name = known_class(self, ksi_trim(copy));
    ks_status status = ks_problem_text(problem, &text);
    if (status == KS_OK)
        status = check_problem(self, problem, text, class_name);
    if (status == KS_OK)
        status = ksi_plan_add(
            self->experiment, "problems",
            json_pack("{ss ss ss}", "problem", text, "class", class_name, "set", KSI_CALIBRATION));
    free(text);
    free(copy);
    return status;
}

static ks_status read_problem(void *user, const json_t *json)
{
    static const ksi_member members[] = {{"problem", KSI_TEXT, true}, {"class", KSI_TEXT, false}};
    const reader *self = user;
    KSI_TRY(ksi_check_shape(json, KSI_TEXT | KSI_OBJECT));
    if (json_is_object(json))
        KSI_CHECK_MEMBERS(json, members);
    const json_t *text = json_is_object(json) ? json_object_get(json, "problem") : json;
    const char *class_name = ksi_json_string_at(json, "class");
    ks_problem problem;
    KSI_TRY(ksi_problem_parse(self->family, json_string_value(text), &problem));
    return add_problem(self, &problem, class_name ? class_name : "");
}

static ks_status read_workload(const reader *self, const char *name)
{
    char *path;
    ks_workload *workload;
    KSI_TRY(ksi_experiment_path(self->experiment, name, &path));
    ks_status status = ks_workload_load(self->family, path, &workload);
    if (status == KS_OK && ks_workload_count(workload) == 0)
        status = ksi_fail(KS_ERROR_FORMAT, "%s lists no problems", path);
    for (size_t i = 0; status == KS_OK && i < ks_workload_count(workload); i++)
        status =
            add_problem(self, ks_workload_problems(workload)[i], ks_workload_class(workload, i));
    ks_workload_release(workload);
    free(path);
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "workload");
}

static ks_status list_problems(reader *self)
{
    const json_t *file = self->experiment->file;
    const char *workload = ksi_json_string_at(file, "workload");
    bool listed = json_object_get(file, "problems");
    if (listed && workload)
        return ksi_fail(KS_ERROR_FORMAT, "give \"problems\" or \"workload\", not both");
    if (listed)
        return ksi_read_items(file, "problems", KSI_MAX_STUDY_PROBLEMS, read_problem, self);
    if (workload)
        return read_workload(self, workload);
    if (!self->recording)
        return ksi_fail(KS_ERROR_FORMAT, "\"problems\" or \"workload\" is missing");
    for (size_t i = 0; i < ks_collector_problem_count(self->recording); i++)
        KSI_TRY(add_problem(self, ks_collector_problem(self->recording, i), ""));
    return KS_OK;
}

/* A problem's lot, the random number that decides whether it is held out, is a hash of the problem
 * and the seed, so the order of the list does not matter. */
static uint64_t lot_of(const json_t *problem, uint64_t seed)
{
    return ksi_mix(ksi_hash_string(KSI_HASH_START, ksi_json_string_at(problem, "problem")) +
                   ksi_mix(seed));
}

/* The lowest lots of each class are held out: at least one, and never all. */
static bool is_held_out(const json_t *problems, const json_t *problem, double fraction,
                        uint64_t seed)
{
    uint64_t lot = lot_of(problem, seed);
    int64_t peers = 0, lower = 0;
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *other = json_array_get(problems, i);
        if (json_equal(json_object_get(other, "class"), json_object_get(problem, "class"))) {
            peers++;
            lower += lot_of(other, seed) < lot;
        }
    }
    return lower < ksi_min(ksi_max(1, llround(fraction * (double)peers)), peers - 1);
}

static ks_status split_problems(json_t *problems, const json_t *split)
{
    static const ksi_member members[] = {{"held_out", KSI_NUMBER, true},
                                         {"seed", KSI_WHOLE, false}};
    KSI_CHECK_MEMBERS(split, members);
    double fraction = ksi_json_number_at(split, "held_out");
    if (!(fraction > 0 && fraction < 1))
        return ksi_fail(KS_ERROR_FORMAT, "held_out must be a fraction between 0 and 1");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        json_t *problem = json_array_get(problems, i);
        if (is_held_out(problems, problem, fraction,
                        (uint64_t)ksi_json_integer_at(split, "seed")) &&
            json_object_set_new(problem, "set", json_string(KSI_HELD_OUT)) != 0)
            return ksi_out_of_memory();
    }
    if (ksi_find_by(problems, "set", KSI_HELD_OUT) == KSI_NOWHERE)
        return ksi_fail(KS_ERROR_FORMAT, "no class has two problems, so none can be held out");
    return KS_OK;
}

ks_status ksi_experiment_read_problems(ks_experiment *experiment, ks_collector *recording)
{
    const ks_family *family = recording ? ks_collector_family(recording) : experiment->family;
    KSI_TRY(list_problems(&(reader){experiment, family, recording}));
    const json_t *split = json_object_get(experiment->file, "split");
    ks_status status =
        split ? split_problems(json_object_get(experiment->plan, "problems"), split) : KS_OK;
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "split");
}
