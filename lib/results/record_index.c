#include "results/record_index.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "model/config.h"
#include "results/stored_problem.h"

typedef struct resolved {
    ksi_record record;
    ksi_stored_record *stored; /* holds the record's strings */
    size_t layer;
} resolved;

/* A problem of one GPU, with the record that choosing uses for it. */
typedef struct point {
    float log_size[KSI_MAX_SIZES];
    const resolved *item; /* those of other methods follow it */
} point;

/* The points of one GPU that have the same traits, ordered by their sizes. */
typedef struct group {
    const point *first, *end;
} group;

struct ksi_record_index {
    ksi_refs refs;
    ks_family *family;
    resolved *items;
    size_t count;
    ksi_leader *leaders;
    size_t leader_count;

    point *points;
    group *groups;
    size_t *first_group; /* of each GPU, and the end of the last */
    size_t gpu_count;
};

/* Leaders that this build cannot express are left out. Fails, with the reason, if all are. */
static ks_status resolve_record(ksi_record_index *records, ksi_stored_record *stored, size_t layer)
{
    ksi_record record = {
        .source_hash = stored->source_hash,
        .gpu = stored->gpu,
        .capability = stored->capability,
        .sm_count = stored->sm_count,
        .method = stored->method,
        .measured_at = stored->measured_at,
        .source = stored->source,
        .leaders = records->leaders + records->leader_count,
    };
    KSI_TRY(ksi_stored_problem_decode(records->family, stored->problem, &record.problem));
    for (size_t i = 0; i < stored->leader_count && record.leader_count < KSI_MAX_LEADERS; i++) {
        const ksi_stored_leader *from = &stored->leaders[i];
        ksi_leader *leader = &records->leaders[records->leader_count];
        *leader =
            (ksi_leader){.time_us = from->time_us, .spread = from->spread, .score = from->score};
        if (ksi_config_from_packed(records->family, from->config, &leader->config) == KS_OK) {
            record.leader_count++;
            records->leader_count++;
        }
    }
    if (record.leader_count == 0)
        return KS_ERROR_FORMAT;
    records->items[records->count++] = (resolved){record, ksi_retain(stored), layer};
    return KS_OK;
}

/* The reason for skipping comes from ks_last_error(). */
static void log_skipped(ks_log_level level, const ksi_stored_record *stored)
{
    ksi_text problem = {0};
    ksi_json_print(&problem, stored->problem);
    ksi_log(level, "%s: skipping the record of %s %s on %s: %s", stored->source, stored->family,
            problem.failed ? "" : problem.data, stored->gpu, ks_last_error());
    free(problem.data);
}

static ks_status resolve_layer(ksi_record_index *records, const ksi_stored_set *set, size_t layer)
{
    enum { MOST_WARNINGS = 5 };
    size_t skipped = 0;
    for (size_t i = 0; i < set->count; i++) {
        ksi_stored_record *stored = set->items[i];
        if (strcmp(stored->family, records->family->name) != 0)
            continue;
        ks_status status = resolve_record(records, stored, layer);
        if (status == KS_ERROR_MEMORY)
            return status;
        if (status != KS_OK)
            log_skipped(skipped++ < MOST_WARNINGS ? KS_LOG_WARNING : KS_LOG_DEBUG, stored);
    }
    if (skipped > MOST_WARNINGS)
        ksi_log(KS_LOG_WARNING, "skipping %zu more records of %s", skipped - MOST_WARNINGS,
                records->family->name);
    return KS_OK;
}

static int compare_integers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_gpus(const ksi_record *a, const ksi_record *b)
{
    int order = ksi_gpu_name_compare(a->gpu, b->gpu);
    return order ? order : b->sm_count - a->sm_count; /* a record without an SM count comes last */
}

static int compare_traits(const ks_problem *a, const ks_problem *b)
{
    return memcmp(a->trait, b->trait, sizeof a->trait);
}

static int compare_sizes(const ks_problem *a, const ks_problem *b)
{
    int order = 0;
    for (size_t i = 0; i < KSI_MAX_SIZES && order == 0; i++)
        order = compare_integers(a->size[i], b->size[i]);
    return order;
}

static int compare_subjects(const ksi_record *a, const ksi_record *b)
{
    int order = compare_gpus(a, b);
    if (order == 0)
        order = compare_traits(&a->problem, &b->problem);
    return order ? order : compare_sizes(&a->problem, &b->problem);
}

static bool has_own_objective(const ksi_record *record)
{
    const ks_family *family = record->problem.family;
    ksi_method own = {record->method.name, family->objective, family->maximize, 0, 0};
    return ksi_method_compare(&record->method, &own) == 0;
}

/* For one GPU and problem, the record to choose from comes first. Times are not compared, since
 * different methods measured them. */
static int compare_items(const void *first, const void *second)
{
    const resolved *a = first, *b = second;
    int order = compare_subjects(&a->record, &b->record);
    if (order == 0)
        order = compare_integers((int64_t)a->layer, (int64_t)b->layer);
    if (order == 0)
        order = has_own_objective(&b->record) - has_own_objective(&a->record);
    if (order == 0)
        order = compare_integers(b->record.measured_at, a->record.measured_at);
    return order ? order : ksi_stored_compare(a->stored, b->stored);
}

static void drop_hidden(ksi_record_index *records)
{
    resolved *items = records->items;
    size_t kept = 0;
    for (size_t i = 0; i < records->count; i++) {
        const ksi_record *record = &items[i].record;
        bool hidden = false;
        for (size_t j = kept; !hidden && j-- > 0 && !compare_subjects(&items[j].record, record);)
            hidden = ksi_method_compare(&items[j].record.method, &record->method) == 0;
        if (hidden)
            ksi_stored_release(items[i].stored);
        else
            items[kept++] = items[i];
    }
    records->count = kept;
}

static point locate(const ks_problem *problem)
{
    point located = {0};
    for (size_t i = 0; i < problem->family->size_count; i++)
        located.log_size[i] = log2f((float)ksi_max(problem->size[i], 1));
    return located;
}

static void build_index(ksi_record_index *records)
{
    point *next = records->points;
    size_t group_count = 0;
    for (size_t i = 0; i < records->count; i++) {
        const ksi_record *record = &records->items[i].record;
        const ksi_record *before = i > 0 ? &records->items[i - 1].record : NULL;
        bool new_gpu = !before || compare_gpus(before, record) != 0;
        if (new_gpu)
            records->first_group[records->gpu_count++] = group_count;
        if (new_gpu || compare_traits(&before->problem, &record->problem) != 0)
            records->groups[group_count++].first = next;
        else if (compare_sizes(&before->problem, &record->problem) == 0)
            continue;
        *next = locate(&record->problem);
        next->item = &records->items[i];
        records->groups[group_count - 1].end = ++next;
    }
    records->first_group[records->gpu_count] = group_count;
}

static ks_status fill(ksi_record_index *records, const ksi_stored_set *const *layers,
                      size_t layer_count)
{
    size_t most = 1, most_leaders = 1;
    for (size_t i = 0; i < layer_count; i++) {
        for (size_t j = 0; j < layers[i]->count; j++) {
            const ksi_stored_record *stored = layers[i]->items[j];
            if (strcmp(stored->family, records->family->name) == 0) {
                most++;
                most_leaders += (size_t)ksi_min((int64_t)stored->leader_count, KSI_MAX_LEADERS);
            }
        }
    }
    records->items = calloc(most, sizeof *records->items);
    records->leaders = calloc(most_leaders, sizeof *records->leaders);
    records->points = calloc(most, sizeof *records->points);
    records->groups = calloc(most, sizeof *records->groups);
    records->first_group = calloc(most, sizeof *records->first_group);
    if (!records->items || !records->leaders || !records->points || !records->groups ||
        !records->first_group)
        return ksi_out_of_memory();

    for (size_t i = 0; i < layer_count; i++)
        KSI_TRY(resolve_layer(records, layers[i], i));
    qsort(records->items, records->count, sizeof *records->items, compare_items);
    drop_hidden(records);
    build_index(records);
    return KS_OK;
}

ks_status ksi_index_create(const ks_family *family, const ksi_stored_set *const *layers,
                           size_t layer_count, ksi_record_index **records)
{
    ksi_record_index *made = calloc(1, sizeof *made);
    if (!made)
        return ksi_out_of_memory();
    made->refs = 1;
    made->family = ksi_retain(family);
    ks_status status = fill(made, layers, layer_count);
    if (status == KS_OK)
        *records = made;
    else
        ksi_index_release(made);
    return status;
}

const ks_family *ksi_index_family(const ksi_record_index *records)
{
    return records->family;
}

size_t ksi_index_count(const ksi_record_index *records)
{
    return records->count;
}

const ksi_record *ksi_index_at(const ksi_record_index *records, size_t index)
{
    return &records->items[index].record;
}

size_t ksi_index_gpu_count(const ksi_record_index *records)
{
    return records->gpu_count;
}

const ksi_record *ksi_index_gpu(const ksi_record_index *records, size_t gpu)
{
    return &records->groups[records->first_group[gpu]].first->item->record;
}

const ks_device *ksi_index_describe(const ksi_record_index *records, const ks_device *device,
                                    ks_device *room)
{
    for (size_t gpu = 0; gpu < records->gpu_count && device->info.capability == 0; gpu++) {
        const ksi_record *record = ksi_index_gpu(records, gpu);
        if (ksi_record_is_of(record, device) &&
            ksi_device_guess(device, record->capability, record->sm_count, room))
            return room;
    }
    return device;
}

/* The first point whose sizes are not before the problem's. */
static const point *position_in(const group *within, const ks_problem *problem)
{
    const point *low = within->first, *high = within->end;
    while (low < high) {
        const point *middle = low + (high - low) / 2;
        if (compare_sizes(&middle->item->record.problem, problem) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const resolved *find_on_gpu(const ksi_record_index *records, size_t gpu,
                                   const ks_problem *problem)
{
    for (size_t i = records->first_group[gpu]; i < records->first_group[gpu + 1]; i++) {
        const group *within = &records->groups[i];
        if (compare_traits(&within->first->item->record.problem, problem) != 0)
            continue;
        const point *found = position_in(within, problem);
        if (found < within->end && compare_sizes(&found->item->record.problem, problem) == 0)
            return found->item;
    }
    return NULL;
}

const ksi_record *ksi_index_find(const ksi_record_index *records, const ks_device *device,
                                 const ks_problem *problem, const ksi_method *method)
{
    const resolved *best = NULL, *end = records->items + records->count;
    for (size_t gpu = 0; gpu < records->gpu_count; gpu++) {
        if (!ksi_record_is_of(ksi_index_gpu(records, gpu), device))
            continue;
        const resolved *first = find_on_gpu(records, gpu, problem);
        for (const resolved *item = first;
             item && item < end && compare_subjects(&item->record, &first->record) == 0; item++)
            if ((!method || ksi_method_compare(&item->record.method, method) == 0) &&
                (!best || item->layer < best->layer))
                best = item;
    }
    return best ? &best->record : NULL;
}

typedef struct search {
    point wanted;
    ksi_record_test_fn *test;
    void *user;
    ksi_neighbor *found; /* nearest first */
    size_t count, most;
    float reach; /* how near a point must be to get in */
} search;

/* False once this point, and so every one beyond it, is too far in its first size alone. */
static bool consider(search *s, const point *candidate, float distance)
{
    distance += fabsf(candidate->log_size[0] - s->wanted.log_size[0]);
    if (distance >= s->reach)
        return false;
    for (size_t i = 1; i < KSI_MAX_SIZES; i++)
        distance += fabsf(candidate->log_size[i] - s->wanted.log_size[i]);
    if (distance >= s->reach || (s->test && !s->test(s->user, &candidate->item->record)))
        return true;

    size_t at = s->count < s->most ? s->count++ : s->most - 1;
    for (; at > 0 && s->found[at - 1].distance > distance; at--)
        s->found[at] = s->found[at - 1];
    s->found[at] = (ksi_neighbor){&candidate->item->record, distance};
    if (s->count == s->most)
        s->reach = s->found[s->most - 1].distance;
    return true;
}

static void search_group(search *s, const group *within, const ks_problem *problem, float distance)
{
    const point *up = position_in(within, problem), *down = up;
    for (bool upward = true, downward = true; upward || downward;) {
        upward = upward && up < within->end && consider(s, up++, distance);
        downward = downward && down > within->first && consider(s, --down, distance);
    }
}

static float trait_distance(const ks_problem *a, const ks_problem *b)
{
    double distance = 0;
    for (size_t i = 0; i < a->family->trait_count; i++)
        distance += a->trait[i] == b->trait[i] ? 0 : a->family->traits[i].distance;
    return (float)distance;
}

size_t ksi_index_nearest(const ksi_record_index *records, size_t gpu, const ks_problem *problem,
                         ksi_record_test_fn *test, void *user, ksi_neighbor *neighbors, size_t most)
{
    search s = {locate(problem), test, user, neighbors, .most = most, .reach = INFINITY};

    /* The problem's own traits first: what is found there rules most other groups out. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = records->first_group[gpu]; i < records->first_group[gpu + 1]; i++) {
            const group *within = &records->groups[i];
            const ks_problem *sample = &within->first->item->record.problem;
            float distance = trait_distance(sample, problem);
            if ((compare_traits(sample, problem) == 0) == (pass == 0) && distance < s.reach)
                search_group(&s, within, problem, distance);
        }
    }
    return s.count;
}

ksi_record_index *ksi_index_retain(const ksi_record_index *records)
{
    return ksi_retain(records);
}

void ksi_index_release(ksi_record_index *records)
{
    if (!records || !ksi_unref(&records->refs))
        return;
    for (size_t i = 0; i < records->count; i++)
        ksi_stored_release(records->items[i].stored);
    free(records->items);
    free(records->leaders);
    free(records->points);
    free(records->groups);
    free(records->first_group);
    ks_family_release(records->family);
    free(records);
}
