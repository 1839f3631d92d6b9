#include "search/prior.h"

#include <stdlib.h>

#include "base/ranking.h"
#include "model/config.h"

enum {
    FILLER_POINTS = 64,
    FILLER_STEPS = 10,
    FEWEST_PROFILES = 12, /* of another problem, to be worth an expert */
    MOST_SCANNED = 200000,
};

/* These are differences of logarithms. */
static const double failure_penalty = 1, worst_model_error = 0.7;
static const double hopeless_favorite = 0.3, knee = 0.5;

/* The prior's typical error in the logarithm of a cost: with a cost model, with only other
 * problems' measurements, and with neither. */
static const double model_deviation = 0.1, experience_deviation = 0.15, bare_deviation = 0.22;

/* Measurements of another problem get half the total weight when their closeness() is this. */
static const double doubt = 0.15;

static const double counters_trust = 0.5; /* relative to the trust in the same problem's times */

double ksi_squeeze(double log_ratio)
{
    return log_ratio > 0 ? knee * log1p(log_ratio / knee) : log_ratio;
}

/* NaN where the model has nothing to say. */
static double log_estimate(const ks_device *device, const ks_problem *problem,
                           const ks_config *config)
{
    double estimate = config->family->ops->estimate_us(device, problem, config);
    return estimate > 0 && isfinite(estimate) ? log(estimate) : NAN;
}

static double closeness(double distance)
{
    return 1 / (1 + distance * distance / 4);
}

static ks_status add_expert(ksi_prior *prior, double trust, bool fills, ksi_expert **added)
{
    size_t count = prior->search->space->count;
    ksi_expert *expert = *added = &prior->experts[prior->expert_count++];
    *expert = (ksi_expert){.value = calloc(count, sizeof *expert->value),
                           .filler = fills ? calloc(1, sizeof *expert->filler) : NULL,
                           .trust = trust,
                           .best = INFINITY};
    if (!expert->value || (fills && !expert->filler))
        return ksi_out_of_memory();
    for (size_t i = 0; i < count; i++)
        expert->value[i] = NAN;
    return KS_OK;
}

static int cheapest_first(const void *a, const void *b)
{
    const ksi_sample *x = a, *y = b;
    if (x->log_cost != y->log_cost)
        return x->log_cost < y->log_cost ? -1 : 1;
    return memcmp(x->config.index, y->config.index, sizeof x->config.index);
}

/* What was measured there, less what the model says of it. NaN if the model cannot say. */
static double unexplained(const ksi_prior *prior, const ksi_experience *experience,
                          const ksi_sample *sample)
{
    if (!prior->has_model)
        return sample->log_cost;
    bool there = experience->problem->family == sample->config.family;
    const ks_device *device = there ? experience->device : prior->search->device;
    const ks_problem *problem = there ? experience->problem : prior->search->problem;
    if (ksi_config_why_illegal(device, problem, &sample->config))
        return NAN;
    return sample->log_cost - log_estimate(device, problem, &sample->config);
}

/* Turns sorted samples' costs into the expert's values, which are 0 for a typical one. */
static void center(const ksi_prior *prior, const ksi_experience *experience, ksi_sample *samples,
                   size_t count)
{
    double sum = 0, worst = -INFINITY;
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        double value = samples[i].log_cost = unexplained(prior, experience, &samples[i]);
        if (isfinite(value))
            sum += value, worst = fmax(worst, value), known++;
    }
    double mean = known ? sum / (double)known : 0;
    double failed = prior->has_model || !known ? failure_penalty : worst - mean;
    for (size_t i = 0; i < count; i++)
        samples[i].log_cost = isinf(samples[i].log_cost) ? failed : samples[i].log_cost - mean;
}

/* The model that fills the gaps learns from samples all through the ranking, most densely near
 * its top. */
static void learn(const ksi_prior *prior, const ksi_sample *samples, size_t count,
                  ksi_expert *expert)
{
    ksi_features_begin_surrogate(
        prior->features, prior->has_model ? model_deviation : bare_deviation, expert->filler);
    for (size_t i = 0; i < count; i++) {
        double value = samples[i].log_cost;
        if (isnan(value))
            continue;
        size_t index = ksi_space_find(prior->search->space, &samples[i].config);
        if (index != KSI_ABSENT && isnan(expert->value[index]))
            expert->value[index] = (float)value;

        size_t taken = expert->filler->count;
        if (taken < FILLER_POINTS && i * FILLER_POINTS * FILLER_POINTS >= taken * taken * count) {
            ksi_point point;
            ksi_features_describe(prior->features, &samples[i].config, &point);
            if (prior->has_model)
                value = fmin(fmax(value, -worst_model_error), worst_model_error);
            ksi_surrogate_observe(expert->filler, &point, value);
        }
    }
    ksi_surrogate_fit(expert->filler, FILLER_STEPS);
}

static ks_status add_experience(ksi_prior *prior, const ksi_experience *experience,
                                ksi_measure measure)
{
    ksi_sample *samples;
    size_t count, fewest = measure == KSI_BUSIEST_UNIT ? FEWEST_PROFILES : 1;
    double trust =
        closeness(experience->distance) * (measure == KSI_BUSIEST_UNIT ? counters_trust : 1);
    ksi_expert *expert;
    ks_status status = ksi_experience_samples(prior->search, experience, measure, &samples, &count);
    if (status == KS_OK && count >= fewest)
        status = add_expert(prior, trust, true, &expert);
    if (status == KS_OK && count >= fewest) {
        qsort(samples, count, sizeof *samples, cheapest_first);
        center(prior, experience, samples, count);
        learn(prior, samples, count, expert);
    }
    free(samples);
    return status;
}

/* A record lists only its leaders, so it tells only that configurations similar to them are
 * promising. */
static ks_status add_leaders(ksi_prior *prior, const ksi_past_leader *leaders, size_t count)
{
    ksi_expert *expert;
    KSI_TRY(add_expert(prior, closeness(leaders[0].distance), true, &expert));
    ksi_surrogate *filler = expert->filler;
    double bonus = prior->has_model ? model_deviation : 2 * bare_deviation;
    ksi_features_begin_surrogate(prior->features, bonus, filler);
    filler->level_variance = filler->scales[KSI_MAIN_EFFECTS].value = 0;
    filler->scales[KSI_NOISE].value = bonus * bonus / 4;
    for (size_t i = 0; i < count; i++) {
        ksi_point point;
        ksi_features_describe(prior->features, leaders[i].config, &point);
        double relevance = sqrt(closeness(leaders[i].distance) / expert->trust);
        ksi_surrogate_observe(filler, &point, -bonus * relevance);
    }
    ksi_surrogate_fit(filler, 0);
    return KS_OK;
}

static double value_of(ksi_prior *prior, ksi_expert *expert, size_t index, const ks_config *config,
                       const ksi_point *point)
{
    if (!isnan(expert->value[index]))
        return expert->value[index];
    ksi_prediction filled;
    if (expert->filler)
        ksi_surrogate_predict(expert->filler, point, &filled);
    else
        filled.mean = log_estimate(prior->search->device, prior->search->problem, config);

    static const double unheard_of = 30;
    return expert->value[index] = (float)(isnan(filled.mean) ? unheard_of : filled.mean);
}

static void predict(ksi_prior *prior, size_t index, const ks_config *config, const ksi_point *point,
                    double *predictions)
{
    for (size_t i = 0; i < prior->expert_count; i++)
        predictions[i] = value_of(prior, &prior->experts[i], index, config, point) +
                         (prior->has_model && i > 0 ? predictions[0] : 0);
}

double ksi_prior_expect(ksi_prior *prior, size_t index, const ks_config *config, ksi_point *point)
{
    double predictions[KSI_MOST_EXPERTS], sum = 0;
    predict(prior, index, config, point, predictions);
    for (size_t i = 0; i < prior->expert_count; i++) {
        point->trend[i] = (float)ksi_squeeze(predictions[i] - prior->experts[i].best);
        sum += prior->experts[i].trust * point->trend[i];
    }
    return sum;
}

/* Near experience takes most of the trust. The rest goes to the cost model, if any. */
static void share_trust(ksi_prior *prior)
{
    double total = doubt;
    for (size_t i = prior->has_model; i < prior->expert_count; i++)
        total += prior->experts[i].trust;
    if (prior->has_model)
        prior->experts[0].trust = doubt;
    for (size_t i = 0; i < prior->expert_count; i++)
        prior->experts[i].trust /= total;
}

static void survey(ksi_prior *prior)
{
    const ks_space *space = prior->search->space;
    double keys[KSI_SHORTLIST] = {0};
    for (size_t index = 0; index < space->count; index += 1 + space->count / MOST_SCANNED) {
        ks_config config = ksi_space_at(space, index);
        ksi_point point;
        double predictions[KSI_MOST_EXPERTS], sum = 0;
        ksi_features_describe(prior->features, &config, &point);
        predict(prior, index, &config, &point, predictions);
        for (size_t i = 0; i < prior->expert_count; i++) {
            prior->experts[i].best = fmin(prior->experts[i].best, predictions[i]);
            sum += prior->experts[i].trust * predictions[i];
        }
        KSI_RANK(prior->shortlist, keys, prior->shortlist_count, KSI_SHORTLIST, index, sum);
    }
}

static void choose_favorites(ksi_prior *prior, const ksi_past_leader *leaders, size_t count)
{
    for (size_t i = 0; i < count && prior->favorite_count < KSI_MOST_FAVORITES; i++) {
        const ks_config *config = leaders[i].config;
        size_t index = ksi_space_find(prior->search->space, config);
        if (index == KSI_ABSENT || (prior->favorite_count > 0 && prior->favorites[0] == index))
            continue;
        ksi_expert *model = prior->has_model ? prior->experts : NULL;
        if (!model || value_of(prior, model, index, config, NULL) < model->best + hopeless_favorite)
            prior->favorites[prior->favorite_count++] = index;
    }
}

ks_status ksi_prior_fill(const ksi_search *search, const ksi_features *features,
                         const ksi_prior_sources *sources, ksi_prior *prior)
{
    prior->search = search;
    prior->features = features;
    prior->has_model =
        sources->model && search->problem->family->ops->estimate_us && !search->method->objective;
    ksi_expert *model;
    if (prior->has_model)
        KSI_TRY(add_expert(prior, 1, false, &model));

    ksi_experience experiences[KSI_MOST_EXPERIENCES];
    ksi_past_leader leaders[KSI_MOST_LEADERS];
    size_t experience_count = 0, leader_count = 0;
    if (sources->experience) {
        experience_count = ksi_find_experience(search, sources->recordings, experiences);
        leader_count = ksi_find_leaders(search, leaders);
    }
    for (size_t i = 0; i < experience_count; i++)
        KSI_TRY(add_experience(prior, &experiences[i], KSI_OBJECTIVE));

    /* Times at another size or on another GPU include its idle SMs and latencies, which do not
     * carry over. Counts of work do. */
    if (experience_count > 0 && sources->counters && !prior->has_model)
        KSI_TRY(add_experience(prior, &experiences[0], KSI_BUSIEST_UNIT));
    if (leader_count > 0)
        KSI_TRY(add_leaders(prior, leaders, leader_count));

    prior->deviation = prior->has_model       ? model_deviation
                       : experience_count > 0 ? experience_deviation
                                              : bare_deviation;
    if (prior->expert_count > 0) {
        share_trust(prior);
        survey(prior);
        choose_favorites(prior, leaders, leader_count);
    }
    return KS_OK;
}

void ksi_prior_clear(ksi_prior *prior)
{
    for (size_t i = 0; i < prior->expert_count; i++) {
        free(prior->experts[i].value);
        free(prior->experts[i].filler);
    }
    prior->expert_count = 0;
}
