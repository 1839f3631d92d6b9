/* The selector: a prior says where to begin, a surrogate learns what the prior gets wrong, and the
 * next benchmark goes where it expects the most improvement. docs/selector.md has the method. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/ranking.h"
#include "base/sized.h"
#include "interchange/load_recording.h"
#include "model/config.h"
#include "search/prior.h"

struct ks_selector {
    ksi_strategy strategy;
    ksi_refs refs;
    ks_selector_options options;
    ksi_recording *recordings;
};

enum {
    STARTS = 4,
    DRAWS_PER_START = 16,
    SAMPLES = 400,     /* random candidates in a round */
    NEARBY_PERIOD = 3, /* every so many rounds, only the best attempt's neighbours are candidates */
    RANKED = 64,       /* candidates that are remembered, to be compiled ahead */
    ANCHORS = 3,       /* the best attempts, whose neighbours are always candidates */
    MOST_CLIMBS = 4,
    MOST_VALUES_TRIED = 64, /* of one parameter, among a configuration's neighbours */
    RECENT_POINTS = 32,     /* kept when there are more attempts than the surrogate holds */
    STEERED_PROPOSALS = 3,
};
_Static_assert(STARTS > (int)KSI_MOST_FAVORITES, "a prior's starts must fit");

/* A process fitted to a few points is too sure of itself, so its deviations are widened. */
static const double boldness = 1.6;

static const double steering_gain = 3;      /* on the expected improvement of a hinted move */
static const double compile_discount = 0.1; /* on that of one that needs a new binary */
static const double least_failure = 0.2;    /* a failure's loss, if nothing else is slow */
static const double prior_weight = 0.5;     /* of the prior's mean, as one more feature */
static const double slope_deviation = 0.3;  /* of each expert's trend */
static const double start_caution = 20;     /* a start's distance that is worth a unit of loss */

typedef struct state {
    ksi_features features;
    ksi_prior prior;
    ksi_surrogate surrogate;

    size_t starts[STARTS], start_count, starts_used;
    size_t round;
    uint8_t *weighed; /* by index in the space: the low byte of the last round that weighed it */
    uint64_t *
        binaries; /* by index too, if compiles are dear: ksi_config_binary(), which is slow, or 0 */

    size_t ranked[RANKED], ranked_count; /* this round's best candidates */
    double keys[RANKED];

    const ksi_attempt *steering; /* during a round: the best attempt, if its bottleneck steers */
    size_t steered_attempt, steered_count;
} state;

/* Gives the prior's mean. */
static double describe(state *self, size_t index, const ks_config *config, ksi_point *point)
{
    double usual_loss = ksi_features_describe(&self->features, config, point);
    if (self->prior.expert_count == 0)
        return usual_loss;
    double mean = ksi_prior_expect(&self->prior, index, config, point);
    point->feature[self->features.count] = (float)fmin(fmax(mean, 0), 1);
    return mean;
}

/* An objective may be of any sign, and only costs of one sign have logarithms to compare. */
static double loss_of(double cost, double best, double worst)
{
    cost = fmin(cost, worst);
    if (best > 0 || worst < 0)
        return ksi_squeeze(ksi_log_cost(cost) - ksi_log_cost(best));
    return worst > best ? ksi_squeeze((cost - best) / (worst - best)) : 0;
}

static size_t rank_attempts(const ksi_search *search, size_t count, size_t *ranked, size_t most)
{
    double costs[KSI_MAX_POINTS] = {0};
    size_t ranked_count = 0;
    for (size_t i = 0; i < count; i++)
        KSI_RANK(ranked, costs, ranked_count, most, i, search->attempts[i].cost);
    return ranked_count;
}

/* A failure counts as the worst cost seen. */
static void train(state *self, const ksi_search *search)
{
    size_t chosen[KSI_MAX_POINTS], total = search->attempt_count;
    size_t older = total - (size_t)ksi_min((int64_t)total, RECENT_POINTS);
    size_t count = rank_attempts(search, older, chosen, KSI_MAX_POINTS - RECENT_POINTS);
    for (size_t i = older; i < total; i++)
        chosen[count++] = i;

    double best = search->attempts[search->best].cost, worst = best;
    for (size_t i = 0; i < total; i++)
        if (isfinite(search->attempts[i].cost))
            worst = fmax(worst, search->attempts[i].cost);

    self->surrogate.count = 0;
    for (size_t i = 0; i < count; i++) {
        const ksi_attempt *attempt = &search->attempts[chosen[i]];
        ksi_point point;
        double mean = describe(self, attempt->index, &attempt->trial->config, &point);
        double loss = loss_of(attempt->cost, best, worst);
        if (isinf(attempt->cost))
            loss = fmax(loss, least_failure);
        ksi_surrogate_observe(&self->surrogate, &point, loss - mean);
    }
    ksi_surrogate_fit(&self->surrogate, count < 24 ? 5 : count < 48 ? 2 : 1);
}

/* Of a normal cost against the best, which is 0. */
static double expected_improvement(double mean, double deviation)
{
    deviation *= boldness;
    double z = -mean / deviation;
    return deviation * (z * erfc(-z / M_SQRT2) / 2 + exp(-z * z / 2) / sqrt(2 * M_PI));
}

/* The family's hint that `config` follows, coming from the profiled attempt; or NULL. */
static const ksi_hint *hint_followed(const ksi_attempt *profiled, const ks_config *config)
{
    const ks_family *family = config->family;
    const ks_config *from = &profiled->trial->config;
    size_t changes = 0;
    for (size_t i = 0; i < family->parameter_count; i++)
        changes += from->index[i] != config->index[i];

    /* One more change is allowed, as a value may be legal only together with another. */
    for (size_t i = 0; changes <= 2 && i < family->hint_count; i++) {
        const ksi_hint *hint = &family->hints[i];
        size_t p = hint->parameter;
        if (hint->bottleneck != profiled->trial->bottleneck || from->index[p] == config->index[p])
            continue;
        double rise = ksi_value_number(ksi_config_value(config, p)) -
                      ksi_value_number(ksi_config_value(from, p));
        if (isnan(rise))
            rise = config->index[p] - from->index[p];
        if (rise * hint->direction >= 0)
            return hint;
    }
    return NULL;
}

/* Timing a binary that is at hand costs a small part of compiling one. */
static double thrift(state *self, const ksi_search *search, size_t index, const ks_config *config)
{
    if (!search->compiles_are_dear)
        return 1;
    uint64_t *binary = &self->binaries[index];
    if (*binary == 0 && ksi_config_binary(search->device, search->problem, config, binary) != KS_OK)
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

    ks_config config = ksi_space_at(search->space, index);
    ksi_point point;
    ksi_prediction prediction;
    double mean = describe(self, index, &config, &point);
    ksi_surrogate_predict(&self->surrogate, &point, &prediction);
    mean += prediction.mean;
    double gain = self->steering && hint_followed(self->steering, &config) ? steering_gain : 1;

    size_t rival = RANKED / 8;
    if (self->ranked_count > rival &&
        -gain * expected_improvement(mean, prediction.deviation) >= self->keys[rival])
        return;
    ksi_surrogate_refine(&self->surrogate, &prediction);
    gain *= thrift(self, search, index, &config);
    if (gain > 0)
        KSI_RANK(self->ranked, self->keys, self->ranked_count, RANKED, index,
                 -gain * expected_improvement(mean, prediction.deviation));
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
    size_t anchors[ANCHORS];
    size_t anchor_count = rank_attempts(search, search->attempt_count, anchors, ANCHORS);
    for (size_t i = 0; i < anchor_count; i++)
        weigh_neighbors(self, search, search->attempts[anchors[i]].index);
    for (size_t i = 0; i < self->prior.shortlist_count; i++)
        weigh(self, search, self->prior.shortlist[i]);
    size_t count = search->space->count;
    for (size_t i = 0; i < SAMPLES && i < count; i++)
        weigh(self, search, count <= SAMPLES ? i : ksi_random(&search->random) % count);

    size_t summit = KSI_ABSENT;
    for (int i = 0; i < MOST_CLIMBS && self->ranked_count > 0 && self->ranked[0] != summit; i++)
        weigh_neighbors(self, search, summit = self->ranked[0]);
}

static void begin_round(state *self, const ksi_search *search)
{
    if ((uint8_t)++self->round == 0) {
        memset(self->weighed, 0, search->space->count);
        self->round++;
    }
    self->ranked_count = 0;

    /* Advice that has not helped after a few tries is dropped. */
    if (self->steered_attempt != search->best)
        self->steered_count = 0;
    self->steered_attempt = search->best;
    const ksi_attempt *best = &search->attempts[search->best];
    self->steering =
        best->trial->bottleneck && self->steered_count < STEERED_PROPOSALS ? best : NULL;
}

static void explain(state *self, const ksi_search *search, bool nearby, ksi_text *reason)
{
    ks_config config = ksi_space_at(search->space, self->ranked[0]);
    const ksi_hint *hint = self->steering ? hint_followed(self->steering, &config) : NULL;
    if (hint) {
        self->steered_count++;
        ksi_text_printf(reason, "the best so far is bound by %s, which %s %s should relieve",
                        ks_bottleneck_name(hint->bottleneck),
                        hint->direction > 0   ? "raising"
                        : hint->direction < 0 ? "lowering"
                                              : "changing",
                        config.family->parameters[hint->parameter].name);
        return;
    }
    ksi_text_printf(reason, "the largest expected improvement%s, %.2g%%",
                    nearby ? " one value away from the best so far" : "", -100 * self->keys[0]);
}

static ks_status propose(ksi_search *search, void *opaque, size_t *index, ksi_text *reason)
{
    state *self = opaque;
    while (self->starts_used < self->start_count) {
        size_t number = self->starts_used++;
        if (ksi_attempt_at(search, *index = self->starts[number]))
            continue;
        ksi_text_printf(reason, "%s",
                        number < self->prior.favorite_count ? "a leader on a nearby problem"
                        : self->prior.expert_count == 0     ? "a start, far from the other starts"
                        : self->prior.expert_count == self->prior.has_model
                            ? "the cost model's first choice"
                            : "the first choice, by measurements of other problems or GPUs");
        return KS_OK;
    }

    bool nearby = false;
    if (search->best != KSI_ABSENT) {
        train(self, search);
        begin_round(self, search);
        if (self->round % NEARBY_PERIOD == 0)
            weigh_neighbors(self, search, search->attempts[search->best].index);
        nearby = self->ranked_count > 0;
        if (!nearby)
            weigh_widely(self, search);
    }
    if (self->ranked_count == 0) {
        *index = ksi_random_untried(search, &search->random);
        ksi_text_printf(reason, "drawn at random, for want of anything to go by");
        return KS_OK;
    }
    *index = self->ranked[0];
    explain(self, search, nearby, reason);
    return KS_OK;
}

static size_t foresee(const ksi_search *search, void *opaque, size_t *indexes, size_t most)
{
    const state *self = opaque;
    const struct {
        const size_t *indexes;
        size_t count;
    } lists[] = {{self->starts, self->start_count},
                 {self->ranked, self->ranked_count},
                 {self->prior.shortlist, self->prior.shortlist_count}};
    size_t count = 0;
    for (size_t list = 0; list < KSI_COUNT(lists); list++)
        for (size_t i = 0; i < lists[list].count && count < most; i++)
            if (!ksi_attempt_at(search, lists[list].indexes[i]))
                indexes[count++] = lists[list].indexes[i];
    return count;
}

/* A profile can steer only through hints, and only while there are benchmarks to steer. */
static size_t choose_profile(const ksi_search *search, const void *opaque)
{
    const state *self = opaque;
    if (search->best == KSI_ABSENT || search->attempts[search->best].profiled ||
        search->problem->family->hint_count == 0 || self->starts_used < self->start_count)
        return KSI_ABSENT;
    return search->best;
}

static double distance_between(const ksi_features *features, const ksi_point *a, const ksi_point *b)
{
    double distance = 0;
    for (size_t i = 0; i < features->count; i++)
        distance += features->list[i].weight * fmin(fabsf(a->feature[i] - b->feature[i]), 1);
    return distance;
}

/* With nothing to go by, each start is the farthest from the others among a few random draws. */
static void spread_starts(state *self, ksi_search *search)
{
    ksi_point points[STARTS];
    for (size_t count = 0; count < STARTS; count++) {
        double farthest = -INFINITY;
        for (int draw = 0; draw < DRAWS_PER_START; draw++) {
            size_t index = ksi_random(&search->random) % search->space->count;
            ks_config config = ksi_space_at(search->space, index);
            ksi_point point;
            double usual_loss = ksi_features_describe(&self->features, &config, &point);
            double distance = count > 0 ? INFINITY : 0;
            for (size_t i = 0; i < count; i++)
                distance = fmin(distance, distance_between(&self->features, &point, &points[i]));
            distance -= start_caution * usual_loss;
            if (distance > farthest) {
                farthest = distance;
                points[count] = point;
                self->starts[count] = index;
            }
        }
        self->start_count++;
    }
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
    const ksi_prior_sources sources = {.model = !selector->options.without_model,
                                       .experience = !selector->options.without_prior,
                                       .recordings = selector->recordings};
    const ksi_prior *prior = &self->prior;
    KSI_TRY(ksi_features_fill(search->problem->family, &self->features));
    KSI_TRY(ksi_prior_fill(search, &self->features, &sources, &self->prior));

    ksi_features_begin_surrogate(&self->features, prior->deviation, &self->surrogate);
    if (prior->expert_count == 0) {
        spread_starts(self, search);
        return KS_OK;
    }
    ksi_surrogate_add_feature(&self->surrogate, prior_weight);
    for (size_t i = 0; i < prior->expert_count; i++)
        ksi_surrogate_add_trend(&self->surrogate, slope_deviation);
    for (size_t i = 0; i < prior->favorite_count; i++)
        self->starts[self->start_count++] = prior->favorites[i];
    self->starts[self->start_count++] = prior->shortlist[0];
    return KS_OK;
}

static void end(void *opaque)
{
    state *self = opaque;
    ksi_prior_clear(&self->prior);
    ksi_features_clear(&self->features);
    free(self->weighed);
    free(self->binaries);
}

ks_status ks_selector_create(const ks_selector_options *given, ks_selector **selector)
{
    KSI_REQUIRE_OUT(selector);
    ks_selector_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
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
                     .choose_profile = choose_profile},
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
