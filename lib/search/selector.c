/* The selector: each benchmark goes where its belief expects the most improvement.
 * docs/selector.md has the method. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/ranking.h"
#include "base/sized.h"
#include "interchange/load_recording.h"
#include "model/config.h"
#include "search/belief.h"
#include "search/profile_plan.h"

struct ks_selector {
    ksi_strategy strategy;
    ksi_refs refs;
    ks_selector_options options;
    ksi_recording *recordings;
};

enum {
    SPREAD_STARTS = 2,
    MOST_STARTS = KSI_MOST_FAVORITES + 1,
    DRAWS_PER_START = 32,
    SAMPLES = 400,     /* random candidates in a round */
    NEARBY_PERIOD = 4, /* every so many rounds, only the best attempt's neighbours are candidates */
    RANKED = 64,       /* candidates that are remembered, to be compiled ahead */
    ANCHORS = 3,       /* the best attempts, whose neighbours are always candidates */
    MOST_CLIMBS = 4,
    MOST_VALUES_TRIED = 64, /* of one parameter, among a configuration's neighbours */
    MOST_SET_ASIDE = 7,     /* in a round */
};
_Static_assert(SPREAD_STARTS <= MOST_STARTS, "the starts must fit");

/* Boldness is the factor on the surrogate's standard deviations. It grows from first_boldness
 * toward last_boldness, most of the way in rounds_to_boldness rounds, so a search first exploits
 * and later explores. */
static const double first_boldness = 0.9, last_boldness = 3.2, rounds_to_boldness = 18;

/* A search that starts from other problems' times is bolder at first: they predict less well than a
 * cost model, and it skips the starting points that explore. */
static const double first_boldness_with_experience = 1.3;

static const double compile_discount = 0.1; /* on the gain of a candidate that needs a compile */
static const double worth_a_compile = 1.1;  /* on the gain of one that is compiled already */
static const double start_caution = 6;      /* a start's distance that is worth a unit of loss */

typedef struct state {
    ksi_belief belief;

    size_t starts[MOST_STARTS], start_count, starts_used;
    uint8_t *weighed;   /* by index in the space: the low byte of the last round that weighed it */
    uint64_t *binaries; /* by index too, if compiles are dear: a cache of ksi_config_binary() */

    /* A round ranks the candidates for one benchmark, and lasts until that has been spent. */
    size_t round, attempts_before_round, set_aside_count;
    bool is_nearby;
    double boldness;
    size_t ranked[RANKED], ranked_count;
    double keys[RANKED]; /* the negatives of their expected improvements */
} state;

/* Of a normal loss against the best, which is 0. */
static double expected_improvement(const state *self, const ksi_prediction *loss)
{
    double deviation = self->boldness * loss->deviation, z = -loss->mean / deviation;
    return deviation * (z * erfc(-z / M_SQRT2) / 2 + exp(-z * z / 2) / sqrt(2 * M_PI));
}

/* Timing a binary that is already compiled costs far less than compiling a new one. */
static double thrift(state *self, const ksi_search *search, size_t index)
{
    if (!search->compiles_are_dear)
        return 1;
    ks_config config = ksi_space_at(search->space, index);
    uint64_t *binary = &self->binaries[index];
    if (*binary == 0 &&
        ksi_config_binary(search->device, search->problem, &config, binary) != KS_OK)
        return 1;
    if (ksi_hash_map_get(search->binaries, *binary) != SIZE_MAX)
        return 1;
    return search->compiles_left > 0 ? compile_discount : 0;
}

static void weigh(state *self, const ksi_search *search, size_t index)
{
    if (index == KSI_ABSENT || self->weighed[index] == (uint8_t)self->round ||
        ksi_attempt_at(search, index))
        return;
    self->weighed[index] = (uint8_t)self->round;

    ksi_prediction loss;
    ksi_belief_predict(&self->belief, index, &loss);

    /* At most MOST_SET_ASIDE candidates are skipped in a round, so only the top of the ranking has
     * to be exact. */
    if (self->ranked_count > MOST_SET_ASIDE + 1 &&
        -expected_improvement(self, &loss) >= self->keys[MOST_SET_ASIDE + 1])
        return;
    ksi_surrogate_refine(&self->belief.surrogate, &loss);
    double gain = thrift(self, search, index);
    if (gain > 0)
        KSI_RANK(self->ranked, self->keys, self->ranked_count, RANKED, index,
                 -gain * expected_improvement(self, &loss));
}

static void weigh_neighbors(state *self, ksi_search *search, size_t index)
{
    const ks_config from = ksi_space_at(search->space, index);
    for (size_t p = 0; p < from.family->parameter_count; p++) {
        size_t count = from.family->parameters[p].value_count;
        ks_config moved = from;
        for (size_t i = 0; i < count && i < MOST_VALUES_TRIED; i++) {
            moved.index[p] =
                (uint16_t)(count <= MOST_VALUES_TRIED ? i : ksi_random(&search->random) % count);
            weigh(self, search, ksi_space_find(search->space, &moved));
        }
    }
}

/* Weighing every candidate would cost too much, so this samples and then climbs from the best. */
static void weigh_widely(state *self, ksi_search *search)
{
    size_t anchors[ANCHORS], anchor_count = ksi_rank_attempts(search, false, anchors, ANCHORS);
    for (size_t i = 0; i < anchor_count; i++)
        weigh_neighbors(self, search, search->attempts[anchors[i]].index);
    for (size_t i = 0; i < self->belief.prior.shortlist_count; i++)
        weigh(self, search, self->belief.prior.shortlist[i]);
    size_t count = search->space->count;
    for (size_t i = 0; i < SAMPLES && i < count; i++)
        weigh(self, search, count <= SAMPLES ? i : ksi_random(&search->random) % count);

    size_t summit = KSI_ABSENT;
    for (int i = 0; i < MOST_CLIMBS && self->ranked_count > 0 && self->ranked[0] != summit; i++)
        weigh_neighbors(self, search, summit = self->ranked[0]);
}

static bool is_in_round(const state *self, const ksi_search *search)
{
    return self->round > 0 && self->attempts_before_round == search->attempt_count;
}

static ks_status begin_round(state *self, ksi_search *search)
{
    KSI_TRY(ksi_belief_update(&self->belief));
    if ((uint8_t)++self->round == 0) {
        memset(self->weighed, 0, search->space->count);
        self->round++;
    }
    self->attempts_before_round = search->attempt_count;
    self->ranked_count = self->set_aside_count = 0;
    const ksi_prior *prior = &self->belief.prior;
    double first = prior->expert_count > 0 && !prior->has_model ? first_boldness_with_experience
                                                                : first_boldness;
    self->boldness =
        last_boldness + (first - last_boldness) * exp(-(double)self->round / rounds_to_boldness);

    if (self->round % NEARBY_PERIOD == 0)
        weigh_neighbors(self, search, search->attempts[search->best].index);
    self->is_nearby = self->ranked_count > 0;
    if (!self->is_nearby)
        weigh_widely(self, search);
    return KS_OK;
}

static const char *reason_for_start(const ksi_prior *prior, size_t number)
{
    if (number < prior->favorite_count)
        return "a leader on a nearby problem";
    if (prior->expert_count == 0)
        return "a start, far from the other starts";
    return prior->expert_count == prior->has_model
               ? "the cost model's first choice"
               : "the first choice, by measurements of other problems or GPUs";
}

static ks_status propose(ksi_search *search, void *opaque, size_t *index, ksi_text *reason)
{
    state *self = opaque;
    while (self->starts_used < self->start_count) {
        size_t number = self->starts_used++;
        if (ksi_attempt_at(search, *index = self->starts[number]))
            continue;
        ksi_text_printf(reason, "%s", reason_for_start(&self->belief.prior, number));
        return KS_OK;
    }

    if (search->best != KSI_ABSENT && !is_in_round(self, search))
        KSI_TRY(begin_round(self, search));
    if (self->ranked_count == 0) {
        *index = ksi_random_untried(search, &search->random);
        ksi_text_printf(reason, "drawn at random, for want of anything to go by");
        return KS_OK;
    }
    *index = self->ranked[0];
    ksi_text_printf(reason, "the largest expected improvement%s, %.2g%%",
                    self->is_nearby ? " one value away from the best so far" : "",
                    -100 * self->keys[0]);
    if (self->set_aside_count > 0)
        ksi_text_printf(reason, ", with %zu set aside for their compile facts",
                        self->set_aside_count);
    return KS_OK;
}

/* Candidates are ranked with the best binaries that they plausibly have. So the first is still the
 * best unless its own compile says otherwise, and no other compile has to be waited for. */
static bool sets_aside(const ksi_search *search, void *opaque, size_t index,
                       const ks_trial *compiled)
{
    state *self = opaque;
    if (!search->may_set_aside || !self->belief.binaries || !is_in_round(self, search) ||
        self->ranked_count < 2 || self->ranked[0] != index ||
        self->set_aside_count == MOST_SET_ASIDE)
        return false;

    ksi_prediction loss;
    ksi_binary_model_note(self->belief.binaries, index, compiled);
    ksi_belief_predict(&self->belief, index, &loss);
    ksi_surrogate_refine(&self->belief.surrogate, &loss);
    double key = ksi_cannot_launch(compiled) ? 0 : -expected_improvement(self, &loss);
    if (key * worth_a_compile <= self->keys[1])
        return false;

    self->ranked_count--;
    memmove(self->ranked, self->ranked + 1, self->ranked_count * sizeof *self->ranked);
    memmove(self->keys, self->keys + 1, self->ranked_count * sizeof *self->keys);
    KSI_RANK(self->ranked, self->keys, self->ranked_count, RANKED, index, key);
    self->set_aside_count++;
    return true;
}

static size_t foresee(const ksi_search *search, void *opaque, size_t *indexes, size_t most)
{
    const state *self = opaque;
    const struct {
        const size_t *indexes;
        size_t count;
    } lists[] = {{self->starts, self->start_count},
                 {self->ranked, self->ranked_count},
                 {self->belief.prior.shortlist, self->belief.prior.shortlist_count}};
    size_t count = 0;
    for (size_t list = 0; list < KSI_COUNT(lists); list++)
        for (size_t i = 0; i < lists[list].count && count < most; i++)
            if (!ksi_attempt_at(search, lists[list].indexes[i]))
                indexes[count++] = lists[list].indexes[i];
    return count;
}

static size_t choose_profiles(const ksi_search *search, const void *opaque, size_t *attempts,
                              size_t most)
{
    const state *self = opaque;
    return self->belief.uses_counters && !is_in_round(self, search)
               ? ksi_plan_profiles(search, attempts, most)
               : 0;
}

/* Among a few random draws, each start is one that is expected to be good and is far from the
 * others. */
static void spread_starts(state *self, ksi_search *search)
{
    ksi_point points[SPREAD_STARTS];
    for (size_t count = 0; count < SPREAD_STARTS; count++) {
        double highest = -INFINITY;
        for (int draw = 0; draw < DRAWS_PER_START; draw++) {
            size_t index = ksi_random(&search->random) % search->space->count;
            ksi_point point;
            double loss = ksi_belief_describe(&self->belief, index, &point), distance = 1;
            for (size_t i = 0; i < count; i++)
                distance = fmin(distance,
                                ksi_features_distance(&self->belief.features, &point, &points[i]));
            if (distance - start_caution * loss > highest) {
                highest = distance - start_caution * loss;
                points[count] = point;
                self->starts[count] = index;
            }
        }
        self->start_count++;
    }
}

/* The prior's order leaves out this problem's own geometry. */
static size_t first_choice(state *self)
{
    const ksi_prior *prior = &self->belief.prior;
    size_t first = prior->shortlist[0];
    double least = INFINITY;
    for (size_t i = 0; self->belief.geometry && i < prior->shortlist_count; i++) {
        ksi_point point;
        double loss = ksi_belief_describe(&self->belief, prior->shortlist[i], &point);
        if (loss < least) {
            least = loss;
            first = prior->shortlist[i];
        }
    }
    return first;
}

static ks_status begin(const ksi_strategy *strategy, ksi_search *search, void *opaque)
{
    const ks_selector *selector = (const ks_selector *)strategy;
    state *self = opaque;
    self->weighed = calloc(search->space->count, 1);
    if (search->compiles_are_dear)
        self->binaries = calloc(search->space->count, sizeof *self->binaries);
    if (!self->weighed || (search->compiles_are_dear && !self->binaries))
        return ksi_out_of_memory();
    KSI_TRY(ksi_belief_begin(&self->belief, search, &selector->options, selector->recordings));

    const ksi_prior *prior = &self->belief.prior;
    if (prior->expert_count == 0) {
        spread_starts(self, search);
        return KS_OK;
    }
    for (size_t i = 0; i < prior->favorite_count; i++)
        self->starts[self->start_count++] = prior->favorites[i];
    self->starts[self->start_count++] = first_choice(self);
    return KS_OK;
}

static void end(void *opaque)
{
    state *self = opaque;
    ksi_belief_clear(&self->belief);
    free(self->weighed);
    free(self->binaries);
}

ks_status ks_selector_create(const ks_selector_options *given, ks_selector **selector)
{
    KSI_REQUIRE_OUT(selector);
    ks_selector_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    if (options.without_signals & ~(uint64_t)KS_SIGNALS_ALL)
        return ksi_fail(KS_ERROR_ARGUMENT, "without_signals takes only KS_SIGNALS_ flags");
    *selector = malloc(sizeof **selector);
    if (!*selector)
        return ksi_out_of_memory();
    **selector = (ks_selector){
        .strategy = {.name = "selector",
                     .state_size = sizeof(state),
                     .begin = begin,
                     .end = end,
                     .propose = propose,
                     .foresee = foresee,
                     .sets_aside = sets_aside,
                     .choose_profiles = choose_profiles},
        .refs = 1,
        .options = options,
    };
    return KS_OK;
}

ks_status ks_selector_add_prior(ks_selector *selector, const char *path)
{
    KSI_REQUIRE(selector);
    KSI_REQUIRE(path);
    ksi_recording **end_of_list = &selector->recordings;
    while (*end_of_list)
        end_of_list = &(*end_of_list)->next;
    return ksi_recording_load(path, end_of_list);
}

const ksi_strategy *ksi_selector_strategy(const ks_selector *selector)
{
    return &selector->strategy;
}

ks_selector *ksi_selector_retain(const ks_selector *selector)
{
    return ksi_retain(selector);
}

void ks_selector_release(ks_selector *selector)
{
    if (!selector || !ksi_unref(&selector->refs))
        return;
    ksi_recording_release(selector->recordings);
    free(selector);
}
