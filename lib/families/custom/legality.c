/* Which configurations are legal.
 *
 * Parameters fall into groups that no check connects, and the space is the product of the groups'
 * legal choices. So each group is searched by itself, in the order that lets its checks prune
 * soonest, and the size of the space is known before any of it is listed. */
#include <stdlib.h>

#include "base/array.h"
#include "base/numbers.h"
#include "families/custom/family.h"
#include "model/space.h"

enum {
    MAX_STEPS = 400 * 1000 * 1000, /* of evaluation, in one enumeration: a few seconds */
    MAX_CALLBACKS = 10 * KSI_MAX_SPACE,
    BINDING_STEPS = 2,
    GEOMETRY_STEPS = 40,
    FAILURE_STEPS = 200, /* for writing a message */
};

/* A restriction, or the launch geometry if that is NULL. */
typedef struct check {
    const ksi_restriction *restriction;
    ksi_parameter_set uses; /* without parameters of one value, which connect nothing */
} check;

typedef struct group {
    uint64_t *codes; /* ascending; each is a sum of index * weight over the group's parameters */
    size_t count, capacity;
    size_t first, end; /* while listing: the codes that agree with the indexes chosen so far */
} group;

typedef struct enumeration {
    const ksi_custom_family *custom;
    const ks_device *device;
    const ks_problem *problem;
    ksi_datum variables[KSI_SLOT_SIGNALS];
    uint64_t weight[KSI_MAX_PARAMETERS];
    int64_t steps;
    const ksi_expression *divided_by_zero; /* a restriction that did, and where: */
    ks_config culprit;

    check *checks;
    size_t check_count;
    group groups[KSI_MAX_PARAMETERS];
    group *group_of[KSI_MAX_PARAMETERS]; /* NULL for a parameter that no check reads */

    /* The search of one group. Once order[0] to order[depth - 1] are bound, the checks from
     * checks_end[depth - 1] up to checks_end[depth] can be made. */
    size_t order[KSI_MAX_PARAMETERS], depth_count;
    size_t checks_end[KSI_MAX_PARAMETERS + 1];

    ks_config config;
    ksi_visit_fn *visit;
    void *user;
} enumeration;

const char *ksi_custom_why_illegal(const ks_device *device, const ks_problem *problem,
                                   const ks_config *config)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, config, variables);
    int64_t steps = 0;
    for (size_t i = 0; i < custom->restriction_count; i++)
        if (ksi_expression_test(custom->restrictions[i].expression, variables, &steps) !=
            KSI_VERDICT_TRUE)
            return custom->restrictions[i].reason;

    ksi_step step;
    const char *obstacle = NULL;
    if (custom->kernel && ksi_custom_place(custom, device, variables, &step, &obstacle) != KS_OK)
        return "its block, grid or shared memory cannot be evaluated";
    const ksi_callbacks *callbacks = &custom->callbacks;
    if (!obstacle && callbacks->is_legal &&
        !callbacks->is_legal(callbacks->is_legal_user, problem, config))
        return "the restriction callback rules it out";
    return obstacle;
}

static ks_status explain(const enumeration *e, const ksi_expression *restriction)
{
    ks_value value;
    ks_status status = ksi_expression_value(restriction, e->variables, &value);
    return status == KS_OK ? ksi_out_of_memory()
                           : ksi_fail_in(status, "%s", ksi_description_origin(e->custom->json));
}

/* A division by zero is no error, since another restriction may be there to rule the zero out,
 * and checks have no order. For the same reason, a geometry that fails is merely illegal. */
static ks_status make_check(enumeration *e, const check *subject, bool *holds)
{
    if (!subject->restriction) {
        ksi_step step;
        const char *obstacle;
        ks_status status = ksi_custom_place(e->custom, e->device, e->variables, &step, &obstacle);
        e->steps += status == KS_OK ? GEOMETRY_STEPS : FAILURE_STEPS;
        *holds = status == KS_OK && !obstacle;
        return status == KS_ERROR_ARGUMENT ? KS_OK : status;
    }
    const ksi_expression *expression = subject->restriction->expression;
    ksi_verdict verdict = ksi_expression_test(expression, e->variables, &e->steps);
    if (verdict == KSI_VERDICT_DIVIDES_BY_ZERO && !e->divided_by_zero) {
        e->divided_by_zero = expression;
        e->culprit = e->config;
    }
    *holds = verdict == KSI_VERDICT_TRUE;
    return verdict == KSI_VERDICT_FAILS ? explain(e, expression) : KS_OK;
}

static ks_status fail_too_large(const enumeration *e)
{
    return ksi_fail(KS_ERROR_LIMIT,
                    "%s has more than the limit of %d legal configurations: add restrictions or "
                    "drop values",
                    e->custom->family.name, KSI_MAX_SPACE);
}

static ks_status make_checks(enumeration *e, size_t first, size_t end, bool *hold)
{
    *hold = true;
    e->steps += BINDING_STEPS;
    for (size_t i = first; i < end && *hold && e->steps <= MAX_STEPS; i++)
        KSI_TRY(make_check(e, &e->checks[i], hold));
    if (e->steps <= MAX_STEPS)
        return KS_OK;
    return ksi_fail(KS_ERROR_LIMIT,
                    "the restrictions of %s take more than the limit of %d steps: split those that "
                    "name many parameters, or drop values",
                    e->custom->family.name, MAX_STEPS);
}

static void choose(enumeration *e, size_t parameter, size_t index)
{
    e->variables[parameter] = e->custom->value_lists[parameter].items[index];
    e->config.index[parameter] = (uint16_t)index;
}

static ks_status search(enumeration *e, group *found, size_t depth, uint64_t code)
{
    if (depth == e->depth_count) {
        if (found->count == KSI_MAX_SPACE)
            return fail_too_large(e);
        KSI_TRY(KSI_RESERVE(found->codes, found->capacity, found->count + 1));
        found->codes[found->count++] = code;
        return KS_OK;
    }
    size_t parameter = e->order[depth];
    for (size_t index = 0; index < e->custom->parameters[parameter].value_count; index++) {
        choose(e, parameter, index);
        bool hold;
        KSI_TRY(make_checks(e, e->checks_end[depth], e->checks_end[depth + 1], &hold));
        if (hold)
            KSI_TRY(search(e, found, depth + 1, code + index * e->weight[parameter]));
    }
    return KS_OK;
}

static uint64_t count_combinations(const enumeration *e, ksi_parameter_set parameters)
{
    uint64_t combinations = 1;
    for (; parameters; parameters &= parameters - 1)
        combinations *= e->custom->parameters[__builtin_ctzll(parameters)].value_count;
    return combinations;
}

/* Moves the checks that `bound` decides up to `first`, and gives their end. */
static size_t gather_decided(enumeration *e, size_t first, ksi_parameter_set bound)
{
    for (size_t i = first; i < e->check_count; i++) {
        if ((e->checks[i].uses & ~bound) == 0) {
            check decided = e->checks[i];
            memmove(&e->checks[first + 1], &e->checks[first], (i - first) * sizeof decided);
            e->checks[first++] = decided;
        }
    }
    return first;
}

/* Of the checks from `first` on that are connected with `bound`, or of all if that is empty, the
 * one that the fewest combinations would decide. Gives the parameters that it lacks, or none. */
static ksi_parameter_set cheapest_to_decide(const enumeration *e, size_t first,
                                            ksi_parameter_set bound)
{
    ksi_parameter_set best = 0;
    for (size_t i = first; i < e->check_count; i++) {
        ksi_parameter_set uses = e->checks[i].uses;
        if ((!bound || (uses & bound)) &&
            (!best || count_combinations(e, uses & ~bound) < count_combinations(e, best)))
            best = uses & ~bound;
    }
    return best;
}

/* Grows a group out of the checks from `first` on, and gives the end of those that it took. */
static size_t plan_group(enumeration *e, group *planned, size_t first)
{
    ksi_parameter_set bound = 0, next;
    e->depth_count = 0;
    e->checks_end[0] = first;
    while ((next = cheapest_to_decide(e, first, bound))) {
        size_t parameter = (size_t)__builtin_ctzll(next);
        bound |= UINT64_C(1) << parameter;
        e->group_of[parameter] = planned;
        e->order[e->depth_count++] = parameter;
        e->checks_end[e->depth_count] = first = gather_decided(e, first, bound);
    }
    return first;
}

/* Refuses the planned group at once if a sample shows it to be several times too large. With this
 * many hits, a group within the limit would look so less than once in 10^20 times. */
static ks_status rule_out_too_large(enumeration *e)
{
    enum { SAMPLES = 20000, CONVINCING_HITS = 100, MARGIN = 4 };
    double combinations = 1;
    for (size_t depth = 0; depth < e->depth_count; depth++)
        combinations *= (double)e->custom->parameters[e->order[depth]].value_count;
    uint64_t seed = 0, hits = 0;
    for (int i = 0; i < SAMPLES && combinations > MARGIN * KSI_MAX_SPACE; i++) {
        bool hold = true;
        for (size_t depth = 0; hold && depth < e->depth_count; depth++) {
            size_t parameter = e->order[depth];
            choose(e, parameter, ksi_random(&seed) % e->custom->parameters[parameter].value_count);
            KSI_TRY(make_checks(e, e->checks_end[depth], e->checks_end[depth + 1], &hold));
        }
        hits += hold;
    }
    double estimate = combinations * (double)hits / SAMPLES;
    return hits >= CONVINCING_HITS && estimate > MARGIN * KSI_MAX_SPACE ? fail_too_large(e) : KS_OK;
}

static ks_status search_groups(enumeration *e, uint64_t *count)
{
    size_t first = gather_decided(e, 0, 0);
    bool hold;
    KSI_TRY(make_checks(e, 0, first, &hold));
    *count = hold;
    for (group *next = e->groups; *count > 0 && first < e->check_count; next++) {
        first = plan_group(e, next, first);
        KSI_TRY(rule_out_too_large(e));
        KSI_TRY(search(e, next, 0, 0));
        *count *= next->count;
    }
    for (size_t i = 0; i < e->custom->family.parameter_count; i++)
        *count *= e->group_of[i] ? 1 : e->custom->parameters[i].value_count;
    return KS_OK;
}

/* Visits the product of the groups in the family's order. Every combination is legal, so it never
 * backtracks. */
static ks_status list(enumeration *e, size_t parameter)
{
    const ksi_callbacks *callbacks = &e->custom->callbacks;
    if (parameter == e->custom->family.parameter_count) {
        bool legal = !callbacks->is_legal ||
                     callbacks->is_legal(callbacks->is_legal_user, e->problem, &e->config);
        return legal ? e->visit(e->user, &e->config) : KS_OK;
    }
    size_t value_count = e->custom->parameters[parameter].value_count;
    group *own = e->group_of[parameter];
    if (!own) {
        for (size_t index = 0; index < value_count; index++) {
            e->config.index[parameter] = (uint16_t)index;
            KSI_TRY(list(e, parameter + 1));
        }
        return KS_OK;
    }
    size_t first = own->first, end = own->end;
    for (own->end = first; own->end < end;) {
        own->first = own->end;
        uint64_t prefix = own->codes[own->first] / e->weight[parameter];
        while (own->end < end && own->codes[own->end] < (prefix + 1) * e->weight[parameter])
            own->end++;
        e->config.index[parameter] = (uint16_t)(prefix % value_count);
        KSI_TRY(list(e, parameter + 1));
    }
    own->first = first;
    return KS_OK;
}

static ks_status prepare(enumeration *e)
{
    const ksi_custom_family *custom = e->custom;
    ksi_parameter_set varying = 0;
    uint64_t weight = 1;
    for (size_t i = custom->family.parameter_count; i-- > 0;) {
        e->weight[i] = weight;
        varying |= (uint64_t)(custom->parameters[i].value_count > 1) << i;
        if (__builtin_mul_overflow(weight, custom->parameters[i].value_count, &weight))
            return ksi_fail(KS_ERROR_LIMIT, "the parameters of %s have more than 2^64 combinations",
                            custom->family.name);
    }
    e->checks = calloc(custom->restriction_count + 1, sizeof *e->checks);
    if (!e->checks)
        return ksi_out_of_memory();
    for (size_t i = 0; i < custom->restriction_count; i++)
        e->checks[e->check_count++] =
            (check){&custom->restrictions[i], custom->restrictions[i].uses & varying};
    if (custom->kernel)
        e->checks[e->check_count++] = (check){NULL, custom->geometry.uses & varying};
    ksi_custom_bind(e->problem, &e->config, e->variables);
    return KS_OK;
}

/* An empty space is an error if an expression that fails may be what emptied it. */
static ks_status explain_emptiness(enumeration *e)
{
    ksi_step step;
    const char *obstacle;
    ksi_custom_bind(e->problem, e->divided_by_zero ? &e->culprit : &e->custom->default_config,
                    e->variables);
    if (e->divided_by_zero)
        return explain(e, e->divided_by_zero);
    return e->custom->kernel
               ? ksi_custom_place(e->custom, e->device, e->variables, &step, &obstacle)
               : KS_OK;
}

static ks_status enumerate(enumeration *e)
{
    uint64_t count;
    KSI_TRY(prepare(e));
    KSI_TRY(search_groups(e, &count));
    if (count == 0)
        return explain_emptiness(e);
    if (count > (e->custom->callbacks.is_legal ? MAX_CALLBACKS : KSI_MAX_SPACE))
        return fail_too_large(e);
    if (e->divided_by_zero)
        ksi_log(KS_LOG_INFO, "a restriction of %s divides by zero, which makes it false there",
                e->custom->family.name);

    for (group *each = e->groups; each < e->groups + KSI_COUNT(e->groups) && each->count; each++) {
        qsort(each->codes, each->count, sizeof *each->codes, ksi_compare_codes);
        each->end = each->count;
    }
    return list(e, 0);
}

ks_status ksi_custom_enumerate(const ks_device *device, const ks_problem *problem,
                               ksi_visit_fn *visit, void *user)
{
    enumeration e = {.custom = ksi_custom(problem->family),
                     .device = device,
                     .problem = problem,
                     .config.family = problem->family,
                     .visit = visit,
                     .user = user};
    ks_status status = enumerate(&e);
    for (size_t i = 0; i < KSI_COUNT(e.groups); i++)
        free(e.groups[i].codes);
    free(e.checks);
    return status;
}
