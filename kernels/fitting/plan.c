/* Chooses what to time, for the cost models or for the shipped results. It needs no GPU.
 *
 *     plan FAMILY[.KERNEL] GPU BINARIES PROMISING RANDOM WORKLOAD... >plan
 *
 * A compile takes as long as hundreds of timings, so the problems first vote for the binaries that
 * their promising configurations need. Each problem then gets so many promising and random
 * configurations of each kernel, from among those that the elected binaries can run. With no random
 * ones, the plan is for finding winners, and leaves out kernels that have no chance.
 *
 * A line of the plan is a problem, a space and a configuration. */
#include <math.h>

#include <kernelselect/workload.h>

#include "base/numbers.h"
#include "model/kernel_family.h"
#include "model/problem.h"
#include "model/space.h"
#include "tool.h"

enum {
    VOTERS = 16,         /* the configurations of a kernel that vote, for each problem */
    FAVOURITE_VOTES = 8, /* of the first, so that an unusual problem gets a binary too */
    MOST_TRIED = 600,    /* in the search for configurations whose binaries were elected */
    FIELDS = 2 * KSI_MAX_KERNELS,
};

/* Estimates are blurred by up to this factor, so that what the model underrates is timed too. */
static const double blur = 1.3;

/* A kernel that is this much slower than another on a problem gets a smaller share of it. */
static const double outclassed = 1.3, outclassed_share = 0.3;

typedef struct candidate {
    size_t index; /* in the space */
    double estimate_us, key;
    bool taken;
} candidate;

typedef struct vote {
    uint64_t binary; /* first, for ksi_compare_codes() */
    double weight;
} vote;

typedef struct planner {
    ks_device *device;
    char *only_kernel; /* or NULL for all */
    int64_t binaries, promising_count, random_count;
    uint64_t random;
    vote *votes;
    size_t vote_count, vote_capacity, timing_count;
} planner;

/* One kernel's configurations for one problem: those that need a workspace, or the others. */
typedef struct field {
    const ks_problem *problem;
    const ks_space *space;
    candidate *candidates;
    size_t count, capacity;
    double best_us, share;
} field;

static int by_key(const void *a, const void *b)
{
    double x = ((const candidate *)a)->key, y = ((const candidate *)b)->key;
    return (x > y) - (x < y);
}

static void shuffle(planner *p, field *f, bool promising_first)
{
    for (candidate *c = f->candidates; c < f->candidates + f->count; c++) {
        double chance = ksi_random_real(&p->random);
        double blurred = c->estimate_us * (c->estimate_us == f->best_us ? 1 : pow(blur, chance));
        c->key = promising_first ? blurred : chance;
    }
    qsort(f->candidates, f->count, sizeof *f->candidates, by_key);
}

static uint64_t binary_of(const planner *p, const field *f, const candidate *c)
{
    uint64_t binary;
    ks_config config = ksi_space_at(f->space, c->index);
    must(ksi_config_binary(p->device, f->problem, &config, &binary));
    return binary;
}

static void cast_votes(planner *p, field *f)
{
    shuffle(p, f, true);
    for (size_t i = 0; i < f->count && i < VOTERS; i++) {
        const candidate *c = &f->candidates[i];
        double weight = f->share * f->best_us / c->estimate_us * (i == 0 ? FAVOURITE_VOTES : 1);
        APPEND(p->votes, p->vote_count, p->vote_capacity, (vote){binary_of(p, f, c), weight});
    }
}

static int by_weight(const void *a, const void *b)
{
    double x = ((const vote *)a)->weight, y = ((const vote *)b)->weight;
    return (x < y) - (x > y);
}

/* Leaves the winners, in the order of their binaries. */
static void elect(planner *p)
{
    size_t seats = (size_t)p->binaries;
    qsort(p->votes, p->vote_count, sizeof *p->votes, ksi_compare_codes);
    size_t distinct = 0;
    for (size_t i = 0; i < p->vote_count; i++) {
        if (distinct > 0 && p->votes[distinct - 1].binary == p->votes[i].binary)
            p->votes[distinct - 1].weight += p->votes[i].weight;
        else
            p->votes[distinct++] = p->votes[i];
    }
    qsort(p->votes, distinct, sizeof *p->votes, by_weight);
    p->vote_count = distinct < seats ? distinct : seats;
    qsort(p->votes, p->vote_count, sizeof *p->votes, ksi_compare_codes);
}

static void print_some(planner *p, field *f, double wanted)
{
    for (size_t i = 0; i < f->count && i < MOST_TRIED && wanted > 0; i++) {
        candidate *c = &f->candidates[i];
        uint64_t binary = binary_of(p, f, c);
        if (c->taken ||
            !bsearch(&binary, p->votes, p->vote_count, sizeof *p->votes, ksi_compare_codes))
            continue;
        char *problem, *text;
        ks_config config = ksi_space_at(f->space, c->index);
        must(ks_problem_text(f->problem, &problem));
        must(ks_config_text(&config, &text));
        printf("%s %s\n", problem, text);
        free(problem);
        free(text);
        c->taken = true;
        p->timing_count++;
        wanted--;
    }
}

static void print_timings(planner *p, field *f)
{
    shuffle(p, f, true);
    print_some(p, f, (double)p->promising_count * f->share);
    shuffle(p, f, false);
    print_some(p, f, (double)p->random_count * f->share);
}

static void for_each_kernel(planner *p, const ks_problem *problem, void (*work)(planner *, field *))
{
    ks_space *space;
    must(ks_space_create(p->device, problem, &space));
    field fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = (field){problem, space, .best_us = INFINITY};
    double best_us[2] = {INFINITY, INFINITY}; /* for a caller without a workspace, and with */
    for (size_t i = 0; i < space->count; i++) {
        ks_config config = ksi_space_at(space, i);
        const ksi_family_kernel *kernel = ksi_kernel_of(&config);
        if (!kernel->spec->model->constants ||
            (p->only_kernel && strcmp(p->only_kernel, kernel->spec->name) != 0))
            continue;
        bool needs_workspace = ksi_config_workspace_bytes(p->device, problem, &config) > 0;
        field *f = &fields[2 * (kernel - ksi_kernel_family_of(problem->family)->members) +
                           needs_workspace];
        double estimate_us = problem->family->ops->estimate_us(p->device, problem, &config);
        APPEND(f->candidates, f->count, f->capacity, (candidate){i, .estimate_us = estimate_us});
        f->best_us = fmin(f->best_us, estimate_us);
        for (int offered = needs_workspace; offered <= 1; offered++)
            best_us[offered] = fmin(best_us[offered], estimate_us);
    }
    for (size_t i = 0; i < FIELDS; i++) {
        field *f = &fields[i];
        f->share = f->best_us > outclassed * best_us[1] ? outclassed_share : 1;
        bool may_win = f->best_us <= outclassed * best_us[i % 2];
        if (f->count > 0 && (may_win || p->random_count > 0))
            work(p, f);
        free(f->candidates);
    }
    ks_space_release(space);
}

/* Problems with the same traits share binaries. Together, they can be timed while the others'
 * binaries are still compiling. */
static int by_traits(const void *a, const void *b)
{
    const ks_problem *x = a, *y = b;
    int order = memcmp(x->trait, y->trait, sizeof x->trait);
    return order ? order : memcmp(x->size, y->size, sizeof x->size);
}

/* In the order of by_traits(), and each once. */
static ks_problem *read_problems(const ks_family *family, char **paths, size_t *count)
{
    ks_problem *problems = allocate(0, sizeof *problems);
    size_t listed = 0, capacity = 0;
    for (; *paths; paths++) {
        ks_workload *workload;
        must(ks_workload_load(family, *paths, &workload));
        for (size_t i = 0; i < ks_workload_count(workload); i++)
            APPEND(problems, listed, capacity, *ks_workload_problems(workload)[i]);
        ks_workload_release(workload);
    }
    qsort(problems, listed, sizeof *problems, by_traits);
    *count = 0;
    for (size_t i = 0; i < listed; i++)
        if (i == 0 || !ksi_problem_equal(&problems[i], &problems[*count - 1]))
            problems[(*count)++] = problems[i];
    return problems;
}

int main(int argc, char **argv)
{
    planner p = {0};
    if (argc < 7 || !ksi_parse_integer(argv[3], &p.binaries) ||
        !ksi_parse_integer(argv[4], &p.promising_count) ||
        !ksi_parse_integer(argv[5], &p.random_count))
        DIE("usage: plan FAMILY[.KERNEL] GPU BINARIES PROMISING RANDOM WORKLOAD... >plan");
    ks_family *family;
    p.only_kernel = argv[1];
    must(ks_family_builtin(strsep(&p.only_kernel, "."), &family));
    must(ks_device_from_name(argv[2], &p.device));
    size_t count;
    ks_problem *problems = read_problems(family, argv + 6, &count);

    for (size_t i = 0; i < count; i++)
        for_each_kernel(&p, &problems[i], cast_votes);
    if (!p.votes)
        DIE("no problem has a legal configuration on %s", argv[2]);
    elect(&p);
    for (size_t i = 0; i < count; i++)
        for_each_kernel(&p, &problems[i], print_timings);
    fprintf(stderr, "%s: %zu timings of %zu problems, with %zu binaries\n", family->name,
            p.timing_count, count, p.vote_count);
    free(problems);
    free(p.votes);
    ks_device_release(p.device);
    return 0;
}
