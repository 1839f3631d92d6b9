#include "search/belief.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/ranking.h"
#include "search/handicaps.h"

/* The surrogate has a trend for each expert of the prior, and then these. */
enum { GEOMETRY, BINARY, BUSY_UNITS, SIGNAL_COUNT };
_Static_assert(KSI_MOST_EXPERTS + SIGNAL_COUNT <= KSI_MAX_TRENDS, "the trends must fit");

/* By how much the slope of each trend may turn out to differ from the expected one. A cost model
 * may misjudge a close race, but what it expects to be several times slower is not worth a try. */
static const double model_slope_deviation = 0.1, expert_deviation = 0.3;
static const double signal_deviations[SIGNAL_COUNT] = {
    [GEOMETRY] = 0.3, [BINARY] = 0.3, [BUSY_UNITS] = 0.2};

enum { RECENT_POINTS = 32 }; /* kept when there are more attempts than the surrogate holds */

static const double least_failure = 0.15; /* a failure's loss, if nothing else is slow */
static const double prior_weight = 0.5;   /* of the prior's mean, as one more feature */

/* The product of the sizes says much the same as the launch geometry, so it gets less weight where
 * the geometry is known. */
static const double product_share_with_geometry = 0.5;

/* A loss is expected to follow this share of the busiest unit's time. It is half as much while
 * there are few profiles, and less again where the best attempt saturates no unit. */
static const double full_bound_slope = 0.9, few_profiles = 4, saturated = 0.7;

static ksi_launch_size launch_size(const ksi_search *search, size_t index)
{
    ks_config config = ksi_space_at(search->space, index);
    return ksi_collector_launch_size(search->collector, search->problem, &config);
}

/* Some launches may not be known, so a few are asked. */
static bool knows_geometry(const ksi_search *search)
{
    enum { PROBES = 16 };
    for (size_t i = 0; i < search->space->count; i += 1 + search->space->count / PROBES)
        if (launch_size(search, i).threads > 0)
            return true;
    return false;
}

/* A family's cost model knows its launches better than any rule for all kernels does. */
static ks_status choose_signals(ksi_belief *belief, uint64_t without)
{
    if (belief->prior.has_model)
        return KS_OK;
    const ksi_search *search = belief->search;
    for (size_t i = 0; i < SIGNAL_COUNT; i++)
        ksi_surrogate_add_trend(&belief->surrogate, signal_deviations[i]);
    belief->uses_counters = !(without & KS_SIGNALS_COUNTERS) && search->profiles_left > 0;
    if (!(without & KS_SIGNALS_COMPILE_FACTS))
        KSI_TRY(ksi_binary_model_create(search, &belief->features, &belief->binaries));
    if (without & KS_SIGNALS_GEOMETRY || !knows_geometry(search))
        return KS_OK;

    belief->geometry = calloc(search->space->count, sizeof *belief->geometry);
    if (!belief->geometry)
        return ksi_out_of_memory();
    for (size_t i = 0; i < search->space->count; i++)
        belief->geometry[i] = NAN;
    return KS_OK;
}

ks_status ksi_belief_begin(ksi_belief *belief, const ksi_search *search,
                           const ks_selector_options *options, const ksi_recording *recordings)
{
    const ksi_prior_sources sources = {
        .model = !options->without_model,
        .experience = !options->without_prior,
        .counters = !(options->without_signals & KS_SIGNALS_COUNTERS),
        .recordings = recordings,
    };
    belief->search = search;
    KSI_TRY(ksi_features_fill(search->space, &belief->features));
    KSI_TRY(ksi_prior_fill(search, &belief->features, &sources, &belief->prior));

    ksi_surrogate *surrogate = &belief->surrogate;
    ksi_features_begin_surrogate(&belief->features, belief->prior.deviation, surrogate);
    if (belief->prior.expert_count > 0)
        ksi_surrogate_add_feature(surrogate, prior_weight);
    for (size_t i = 0; i < belief->prior.expert_count; i++)
        ksi_surrogate_add_trend(surrogate,
                                belief->prior.has_model ? model_slope_deviation : expert_deviation);
    return choose_signals(belief, options->without_signals);
}

void ksi_belief_clear(ksi_belief *belief)
{
    ksi_prior_clear(&belief->prior);
    ksi_features_clear(&belief->features);
    ksi_unit_model_clear(&belief->units);
    ksi_binary_model_destroy(belief->binaries);
    free(belief->geometry);
}

static float geometry_handicap(ksi_belief *belief, size_t index)
{
    if (isnan(belief->geometry[index])) {
        ksi_launch_size size = launch_size(belief->search, index);
        double handicap = ksi_geometry_handicap(&belief->search->device->info, size);
        belief->geometry[index] = size.threads > 0 ? (float)ksi_squeeze(handicap) : 0;
    }
    return belief->geometry[index];
}

/* Sets the signals' trends, and gives the loss that they are expected to stand for. */
static double describe_signals(ksi_belief *belief, size_t index, ksi_point *point)
{
    float *trends = point->trend + belief->prior.expert_count;
    trends[GEOMETRY] = belief->geometry ? geometry_handicap(belief, index) : 0;
    trends[BINARY] =
        belief->binaries ? (float)ksi_binary_model_handicap(belief->binaries, index, point) : 0;
    double bound = ksi_unit_model_bound(&belief->units, point);
    trends[BUSY_UNITS] = (float)ksi_squeeze(bound - belief->best_bound);
    return trends[GEOMETRY] + trends[BINARY] + trends[BUSY_UNITS] * belief->bound_slope;
}

double ksi_belief_describe(ksi_belief *belief, size_t index, ksi_point *point)
{
    const ksi_features *features = &belief->features;
    ks_config config = ksi_space_at(belief->search->space, index);
    ksi_features_describe(features, &config, point);

    double loss;
    if (belief->prior.expert_count > 0) {
        loss = ksi_prior_expect(&belief->prior, index, &config, point);
        point->feature[features->count] = (float)fmin(fmax(loss, 0), 1);
    } else {
        double share = belief->geometry ? product_share_with_geometry : 1;
        loss = ksi_loss_by_values(features, point) + share * ksi_loss_by_product(features, point);
    }
    return loss + (belief->prior.has_model ? 0 : describe_signals(belief, index, point));
}

void ksi_belief_predict(ksi_belief *belief, size_t index, ksi_prediction *prediction)
{
    ksi_point point;
    double expected = ksi_belief_describe(belief, index, &point);
    ksi_surrogate_predict(&belief->surrogate, &point, prediction);
    prediction->mean += expected;
}

/* An objective may be of any sign, and only costs of one sign have logarithms to compare. */
static double loss_of(double cost, double best, double worst)
{
    cost = fmin(cost, worst);
    if (best > 0 || worst < 0)
        return ksi_squeeze(ksi_log_cost(cost) - ksi_log_cost(best));
    return worst > best ? ksi_squeeze((cost - best) / (worst - best)) : 0;
}

/* A failure counts as the worst cost seen. */
static void fit_surrogate(ksi_belief *belief)
{
    const ksi_search *search = belief->search;
    size_t chosen[KSI_MAX_POINTS], total = search->attempt_count;
    double costs[KSI_MAX_POINTS] = {0};
    size_t older = total - (size_t)ksi_min((int64_t)total, RECENT_POINTS), count = 0;
    for (size_t i = 0; i < older; i++)
        KSI_RANK(chosen, costs, count, KSI_MAX_POINTS - RECENT_POINTS, i, search->attempts[i].cost);
    for (size_t i = older; i < total; i++)
        chosen[count++] = i;

    double best = search->attempts[search->best].cost, worst = best;
    for (size_t i = 0; i < total; i++)
        if (isfinite(search->attempts[i].cost))
            worst = fmax(worst, search->attempts[i].cost);

    belief->surrogate.count = 0;
    for (size_t i = 0; i < count; i++) {
        const ksi_attempt *attempt = &search->attempts[chosen[i]];
        ksi_point point;
        double expected = ksi_belief_describe(belief, attempt->index, &point);
        double loss = loss_of(attempt->cost, best, worst);
        if (isinf(attempt->cost))
            loss = fmax(loss, least_failure);
        ksi_surrogate_observe(&belief->surrogate, &point, loss - expected);
    }
    ksi_surrogate_fit(&belief->surrogate, count < 24 ? 5 : count < 48 ? 2 : 1);
}

static ks_status learn_units(ksi_belief *belief, const ks_trial *best)
{
    KSI_TRY(ksi_unit_model_update(&belief->units, belief->search, &belief->features));
    ksi_point point;
    ksi_features_describe(&belief->features, &best->config, &point);
    belief->best_bound = ksi_unit_model_bound(&belief->units, &point);

    double profiles = (double)belief->units.profile_count;
    double saturation = fmin(exp(belief->best_bound) / best->time_us / saturated, 1);
    belief->bound_slope =
        full_bound_slope * profiles / (profiles + few_profiles) * saturation * saturation;
    return KS_OK;
}

ks_status ksi_belief_update(ksi_belief *belief)
{
    const ksi_search *search = belief->search;
    const ks_trial *best = search->attempts[search->best].trial;

    /* Without compile facts, as in Kernel Tuner's files, there is nothing to learn about
     * binaries. */
    if (isnan(ks_trial_signal(best, "registers"))) {
        ksi_binary_model_destroy(belief->binaries);
        belief->binaries = NULL;
    }
    if (belief->binaries)
        ksi_binary_model_update(belief->binaries);
    if (belief->uses_counters)
        KSI_TRY(learn_units(belief, best));
    fit_surrogate(belief);
    return KS_OK;
}
