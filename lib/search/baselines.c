/* The baselines that learn nothing: each walks the space in an order of its own. */
#include <stdlib.h>

#include "base/numbers.h"
#include "model/config.h"
#include "search/strategy.h"

/* Small enough to copy, which is how a walk is foreseen. */
typedef struct walk {
    size_t (*step)(const ksi_search *, struct walk *);
    const char *reason;
    size_t position, points;
    uint64_t random;
} walk;

static ks_status propose_next(ksi_search *search, void *state, size_t *index, ksi_text *reason)
{
    walk *walker = state;
    do
        *index = walker->step(search, walker);
    while (*index != KSI_ABSENT && ksi_attempt_at(search, *index));
    ksi_text_printf(reason, "%s", walker->reason);
    return KS_OK;
}

static size_t foresee_walk(const ksi_search *search, void *state, size_t *indexes, size_t most)
{
    walk ahead = *(walk *)state;
    size_t count = 0, index;
    while (count < most && (index = ahead.step(search, &ahead)) != KSI_ABSENT)
        if (!ksi_attempt_at(search, index))
            indexes[count++] = index;
    return count;
}

static size_t step_once(const ksi_search *search, walk *walker)
{
    (void)search;
    return walker->points++ == 0 ? walker->position : KSI_ABSENT;
}

static ks_status begin_default(const ksi_strategy *strategy, ksi_search *search, void *state)
{
    (void)strategy;
    size_t index;
    KSI_TRY(ksi_find_default(search, &index));
    *(walk *)state = (walk){step_once, "the default", .position = index == KSI_ABSENT ? 0 : index};
    return KS_OK;
}

static size_t step_randomly(const ksi_search *search, walk *walker)
{
    return ksi_random_untried(search, &walker->random);
}

static ks_status begin_random(const ksi_strategy *strategy, ksi_search *search, void *state)
{
    (void)strategy;
    *(walk *)state = (walk){step_randomly, "drawn at random", .random = search->random};
    return KS_OK;
}

/* Even steps from the first configuration to the last, halved after each pass. */
static size_t step_evenly(const ksi_search *search, walk *walker)
{
    size_t count = search->space->count;
    if (walker->position == walker->points) {
        if (walker->points >= count)
            return KSI_ABSENT;
        walker->points = 2 * walker->points - 1;
        walker->position = 0;
    }
    return walker->position++ * (count - 1) / (walker->points - 1);
}

static ks_status begin_grid(const ksi_strategy *strategy, ksi_search *search, void *state)
{
    (void)strategy;
    enum { POINTS_WITHOUT_LIMIT = 16 };
    int64_t points =
        search->benchmarks_left == INT64_MAX ? POINTS_WITHOUT_LIMIT : search->benchmarks_left;
    points = ksi_max(2, ksi_min(points, (int64_t)search->space->count));
    *(walk *)state = (walk){step_evenly, "next on an even grid", .points = (size_t)points};
    return KS_OK;
}

static size_t step_in_order(const ksi_search *search, walk *walker)
{
    return walker->position < search->space->count ? walker->position++ : KSI_ABSENT;
}

static ks_status begin_exhaustive(const ksi_strategy *strategy, ksi_search *search, void *state)
{
    (void)strategy, (void)search;
    *(walk *)state = (walk){.step = step_in_order, .reason = "next in the space"};
    return KS_OK;
}

static size_t step_through_leaders(const ksi_search *search, walk *walker)
{
    size_t index = KSI_ABSENT;
    while (index == KSI_ABSENT && walker->position < search->stored->leader_count)
        index = ksi_space_find(search->space, &search->stored->leaders[walker->position++].config);
    return index;
}

static ks_status begin_refresh(const ksi_strategy *strategy, ksi_search *search, void *state)
{
    (void)strategy, (void)search;
    *(walk *)state = (walk){.step = step_through_leaders, .reason = "a stored runner-up"};
    return KS_OK;
}

#define WALK(walk_name, begin_walk)                                                                \
    .name = (walk_name), .blind = true, .state_size = sizeof(walk), .begin = (begin_walk),         \
    .propose = propose_next, .foresee = foresee_walk

static const ksi_strategy default_strategy = {WALK("default", begin_default)};
static const ksi_strategy random_strategy = {WALK("random", begin_random)};
static const ksi_strategy grid_strategy = {WALK("grid", begin_grid)};
static const ksi_strategy exhaustive_strategy = {WALK("exhaustive", begin_exhaustive),
                                                 .exhaustive = true};
const ksi_strategy ksi_refresh_strategy = {WALK("refresh", begin_refresh), .exhaustive = true};

ks_status ks_baseline_create(const char *name, ks_baseline **baseline)
{
    static const ksi_strategy *const strategies[] = {
        &default_strategy,    &random_strategy,      &grid_strategy,
        &exhaustive_strategy, &ksi_genetic_strategy, &ksi_annealing_strategy,
        &ksi_swarm_strategy,  &ksi_local_strategy,   NULL,
    };
    KSI_REQUIRE_OUT(baseline);
    KSI_REQUIRE(name);
    for (size_t i = 0; strategies[i]; i++) {
        if (strcmp(name, strategies[i]->name) == 0) {
            *baseline = malloc(sizeof **baseline);
            if (!*baseline)
                return ksi_out_of_memory();
            (*baseline)->strategy = *strategies[i];
            return KS_OK;
        }
    }
    return ksi_fail(KS_ERROR_NOT_FOUND,
                    "there is no baseline \"%s\"; use default, random, grid, exhaustive, genetic, "
                    "annealing, swarm or local",
                    name);
}

void ks_baseline_release(ks_baseline *baseline)
{
    free(baseline);
}
