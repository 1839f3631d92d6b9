#include "runtime/choose.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "model/config.h"
#include "model/space.h"
#include "model/vendor.h"

enum {
    NEIGHBORS = 3, /* whose leaders are candidates, and whose measurements correct the model */
    SHORTLIST = 5, /* the candidates that it is corrected for */
};

/* Distances, in doublings of a size. Both apply only to a family with a cost model. */
static const float other_gpu_distance = 3; /* added to the records of a similar GPU */
static const float farthest_distance = 7;  /* past this, a record tells less than the model */

typedef struct chooser {
    const ksi_record_index *records;
    const ks_device *device;
    const ks_problem *problem;
    size_t offered;      /* bytes of workspace */
    size_t most_offered; /* with more workspace, a rejected candidate would fit */
    bool has_model;
} chooser;

static bool fits(chooser *c, const ks_config *config)
{
    size_t needed = ksi_config_workspace_bytes(c->device, c->problem, config);
    if (needed > c->offered && needed <= c->most_offered)
        c->most_offered = needed - 1;
    return needed <= c->offered;
}

static bool serves(chooser *c, const ks_config *config)
{
    return !ksi_config_why_illegal(c->device, c->problem, config) && fits(c, config);
}

static const ksi_leader *first_serving(chooser *c, const ksi_record *record)
{
    for (size_t i = 0; i < record->leader_count; i++)
        if (serves(c, &record->leaders[i].config))
            return &record->leaders[i];
    return NULL;
}

static bool has_serving_leader(void *c, const ksi_record *record)
{
    return first_serving(c, record);
}

static double estimate_us(const chooser *c, const ks_problem *problem, const ks_config *config)
{
    return problem->family->ops->estimate_us(c->device, problem, config);
}

/* What is added to the distance of that GPU's records. With no model to fall back on, any record
 * beats none, and a nearer GPU matters more than a nearer size. */
static double gpu_penalty(const chooser *c, const ksi_record *record)
{
    if (ksi_record_is_of(record, c->device))
        return 0;
    float apart = ksi_gpu_dissimilarity(record, c->device);
    if (!c->has_model)
        return 1e9 * (1 + apart);
    return apart < 1 ? other_gpu_distance + apart : INFINITY;
}

/* The nearest records that have a usable configuration. Checking legality is slow, so the first
 * search checks only what it finds, which nearly always passes. */
static size_t nearest_serving(chooser *c, size_t gpu, ksi_neighbor *found)
{
    size_t most = c->has_model ? NEIGHBORS : 1;
    size_t count = ksi_index_nearest(c->records, gpu, c->problem, NULL, NULL, found, most);
    for (size_t i = 0; i < count; i++)
        if (!first_serving(c, found[i].record))
            return ksi_index_nearest(c->records, gpu, c->problem, has_serving_leader, c, found,
                                     most);
    return count;
}

/* All from one GPU: this one, unless another has much nearer records. */
static size_t find_neighbors(chooser *c, bool own_gpu, double *to_beat, ksi_neighbor *neighbors)
{
    size_t count = 0;
    for (size_t gpu = 0; gpu < ksi_index_gpu_count(c->records); gpu++) {
        const ksi_record *sample = ksi_index_gpu(c->records, gpu);
        if (ksi_record_is_of(sample, c->device) != own_gpu)
            continue;
        double penalty = gpu_penalty(c, sample);
        if (penalty >= *to_beat)
            continue;
        ksi_neighbor found[NEIGHBORS];
        size_t found_count = nearest_serving(c, gpu, found);
        if (found_count == 0 || (c->has_model && found[0].distance > farthest_distance) ||
            penalty + found[0].distance >= *to_beat)
            continue;
        *to_beat = penalty + found[0].distance;
        count = found_count;
        memcpy(neighbors, found, count * sizeof *found);
    }
    return count;
}

typedef struct candidate {
    ks_config config;
    const ksi_record *record; /* the nearest that has it; NULL if it is the family's suggestion */
    const ksi_leader *leader;
    double cost; /* the logarithm of its expected time */
} candidate;

/* The first item is the nearest record's winner, which is never dropped since the model may be
 * wrong about it. The others are the candidates with the lowest estimates. */
typedef struct shortlist {
    chooser *chooser;
    candidate items[SHORTLIST];
    size_t count;
} shortlist;

static void consider(shortlist *list, candidate next)
{
    const double unmeasured = 0.015; /* a suggestion must beat a stored leader by 1.5% */
    const double fallback = 0.08;    /* and a fallback kernel, whose model is rougher, by 8% */
    size_t worst = 1;
    for (size_t i = 0; i < list->count; i++) {
        if (ksi_config_equal(&list->items[i].config, &next.config))
            return;
        if (i > worst && list->items[i].cost >= list->items[worst].cost)
            worst = i;
    }
    next.cost = log(estimate_us(list->chooser, list->chooser->problem, &next.config)) +
                (next.leader ? 0 : unmeasured) +
                (ksi_config_is_fallback(&next.config) ? fallback : 0);
    if (list->count < SHORTLIST)
        list->items[list->count++] = next;
    else if (next.cost < list->items[worst].cost)
        list->items[worst] = next;
}

static void consider_suggestion(void *user, const ks_config *config)
{
    shortlist *list = user;
    if (fits(list->chooser, config))
        consider(list, (candidate){.config = *config});
}

/* The best tile jumps from size to size with the number of waves, so even near records may lack it.
 * That is what the family's suggestions are for. */
static void gather(shortlist *list, const ksi_neighbor *neighbors, size_t count)
{
    chooser *c = list->chooser;
    for (size_t i = 0; i < count; i++) {
        const ksi_record *record = neighbors[i].record;
        for (size_t j = 0; j < record->leader_count; j++) {
            const ksi_leader *leader = &record->leaders[j];
            if (!ksi_config_is_vendors(&leader->config) && serves(c, &leader->config))
                consider(list, (candidate){leader->config, record, .leader = leader});
        }
    }
    if (c->problem->family->ops->suggest)
        c->problem->family->ops->suggest(c->device, c->problem, consider_suggestion, list);
}

/* The logarithm of measured over estimated time for `config` on the record's problem. Both are
 * relative to `anchor`, a leader of the same record, so the method of timing cancels out. */
static double model_error(const chooser *c, const ksi_record *record, const ksi_leader *anchor,
                          double anchor_estimate, const ks_config *config)
{
    if (ksi_config_why_illegal(c->device, &record->problem, config))
        return 0;
    double expected = estimate_us(c, &record->problem, config) / anchor_estimate;
    for (size_t i = 0; i < record->leader_count; i++)
        if (ksi_config_equal(&record->leaders[i].config, config))
            return log(record->leaders[i].time_us / anchor->time_us / expected);

    /* A configuration missing from the record was not faster than the ones it lists. */
    return fmax(log(record->leaders[0].time_us / anchor->time_us / expected), 0);
}

static double weight_at(double distance)
{
    return 1 / ((0.25 + distance) * (0.25 + distance));
}

/* Adds to each candidate's cost the model's error at the neighbors, weighted by their nearness. */
static void correct(chooser *c, const ksi_neighbor *neighbors, size_t count, candidate *pool,
                    size_t size)
{
    double total_weight = weight_at(1); /* of the uncorrected model, which wins when all are far */
    for (size_t i = 0; i < count; i++)
        total_weight += weight_at(neighbors[i].distance);

    for (size_t i = 0; i < count; i++) {
        const ksi_record *record = neighbors[i].record;
        const ksi_leader *anchor = record->leaders, *end = anchor + record->leader_count;
        while (anchor < end &&
               (ksi_config_is_vendors(&anchor->config) ||
                ksi_config_why_illegal(c->device, &record->problem, &anchor->config)))
            anchor++;
        if (anchor == end || record->method.objective)
            continue;
        double anchor_estimate = estimate_us(c, &record->problem, &anchor->config);
        for (size_t j = 0; j < size; j++)
            pool[j].cost += weight_at(neighbors[i].distance) / total_weight *
                            model_error(c, record, anchor, anchor_estimate, &pool[j].config);
    }
}

static ksi_decision decision_for(const ksi_record *record, const ksi_leader *leader,
                                 ks_origin origin)
{
    return (ksi_decision){leader->config, origin, record, .record_time_us = leader->time_us};
}

/* False if there was nothing to choose from. */
static bool choose_by_model(chooser *c, const ksi_neighbor *neighbors, size_t count,
                            ks_origin origin, ksi_decision *decision)
{
    shortlist list = {.chooser = c};
    gather(&list, neighbors, count);
    correct(c, neighbors, count, list.items, list.count);
    const candidate *best = list.items;
    for (size_t i = 1; i < list.count; i++)
        if (list.items[i].cost < best->cost)
            best = &list.items[i];
    *decision = best->leader ? decision_for(best->record, best->leader, origin)
                             : (ksi_decision){best->config, KS_ORIGIN_MODEL, .record_time_us = NAN};
    return list.count > 0;
}

static bool take_leader(chooser *c, const ksi_record *record, ks_origin origin,
                        ksi_decision *decision)
{
    const ksi_leader *leader = record ? first_serving(c, record) : NULL;
    if (leader)
        *decision = decision_for(record, leader, origin);
    return leader;
}

/* Unmeasured, a fallback kernel is likely to be slower than the GPU vendor's library. */
static bool start_from_vendors(chooser *c, ksi_decision *decision)
{
    ksi_vendor_configs list;
    ks_config own;
    ksi_vendor_configs_list(c->device, c->problem, &list);
    if (list.count == 0 ||
        (ksi_config_default(c->device, c->problem, &own) == KS_OK && !ksi_config_is_fallback(&own)))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        *decision = (ksi_decision){list.items[i], KS_ORIGIN_DEFAULT, .record_time_us = NAN};
        if (fits(c, &decision->config))
            return true;
    }
    return false;
}

static bool choose_quickly(chooser *c, ksi_decision *decision)
{
    const ksi_record *exact = ksi_index_find(c->records, c->device, c->problem, NULL);
    if (take_leader(c, exact, KS_ORIGIN_EXACT, decision))
        return true;

    ksi_neighbor neighbors[NEIGHBORS];
    double to_beat = INFINITY;
    size_t own = find_neighbors(c, true, &to_beat, neighbors);
    if (own == 0 && c->device->info.allows_cublaslt && start_from_vendors(c, decision))
        return true;
    size_t borrowed = find_neighbors(c, false, &to_beat, neighbors);
    size_t count = borrowed ? borrowed : own;
    const ksi_record *nearest = count > 0 ? neighbors[0].record : NULL;
    ks_origin origin = borrowed ? KS_ORIGIN_OTHER_GPU : KS_ORIGIN_NEIGHBOR;

    /* A cost model predicts only time, and only for our own kernels. */
    if (!c->has_model || (count > 0 && (nearest->method.objective ||
                                        ksi_config_is_vendors(&first_serving(c, nearest)->config))))
        return take_leader(c, nearest, origin, decision);
    return choose_by_model(c, neighbors, count, origin, decision);
}

typedef struct sweep {
    chooser *chooser;
    ksi_decision *decision;
    double best_us;
    bool found;
} sweep;

static ks_status keep_if_best(void *user, const ks_config *config)
{
    sweep *s = user;
    chooser *c = s->chooser;
    if (!fits(c, config))
        return KS_OK;
    double time_us = c->has_model ? estimate_us(c, c->problem, config) : 0;
    if (!s->found || time_us < s->best_us) {
        s->decision->config = *config;
        s->best_us = time_us;
        s->found = true;
    }
    return c->has_model ? KS_OK : KS_ERROR_CANCELLED;
}

static ks_status choose_from_whole_space(chooser *c, ksi_decision *decision)
{
    *decision = (ksi_decision){.origin = c->has_model ? KS_ORIGIN_MODEL : KS_ORIGIN_DEFAULT,
                               .record_time_us = NAN};
    KSI_TRY(ksi_config_default(c->device, c->problem, &decision->config));
    if (!c->has_model && fits(c, &decision->config))
        return KS_OK;

    sweep s = {c, decision, .found = false};
    ks_status status = ksi_enumerate(c->device, c->problem, keep_if_best, &s);
    if (status != KS_OK && status != KS_ERROR_CANCELLED)
        return status;
    if (!s.found)
        return ksi_fail(KS_ERROR_NOT_FOUND, "this problem needs a workspace of at least %zu bytes",
                        c->most_offered + 1);
    return KS_OK;
}

ks_status ksi_choose(const ksi_record_index *records, const ks_device *device,
                     const ks_problem *problem, size_t workspace_bytes, ksi_decision *decision)
{
    chooser c = {records,  device,
                 problem,  workspace_bytes,
                 SIZE_MAX, problem->family->ops->estimate_us && device->info.sm_count > 0};
    if (!choose_quickly(&c, decision))
        KSI_TRY(choose_from_whole_space(&c, decision));
    decision->workspace_bytes = ksi_config_workspace_bytes(device, problem, &decision->config);
    decision->most_workspace_bytes = c.most_offered;
    return KS_OK;
}
