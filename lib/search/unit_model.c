#include "search/unit_model.h"

#include <stdlib.h>

enum { FIT_STEPS = 3 };

static const double least_busy = 0.15; /* a unit matters once a profile has found it this busy */
static const double negligible = 0.03; /* of the best time; keeps a logarithm away from zero */
static const double deviation = 0.4;   /* of the logarithm of a unit's time */

/* Units that are about equally busy slow each other, so their maximum is a norm of this order. */
static const double norm_order = 10;

typedef struct profile {
    const ks_trial *trial;
    double shares[KSI_UNIT_COUNT];
} profile;

/* Keeps the latest. */
static size_t gather(const ksi_search *search, profile *profiles, size_t *total)
{
    size_t count = *total = 0;
    for (size_t i = search->attempt_count; i-- > 0;) {
        profile next = {.trial = search->attempts[i].trial};
        if (!search->attempts[i].profiled || next.trial->outcome != KS_OUTCOME_OK ||
            !ksi_unit_shares(next.trial, next.shares))
            continue;
        ++*total;
        if (count < KSI_MOST_LEARNT_PROFILES)
            profiles[count++] = next;
    }
    return count;
}

static bool matters(ksi_unit unit, const profile *profiles, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (profiles[i].shares[unit] > least_busy)
            return true;
    return false;
}

static void learn(ksi_surrogate *surrogate, ksi_unit unit, const profile *profiles, size_t count,
                  const ksi_features *features, double scale_us)
{
    surrogate->count = 0;
    for (size_t i = 0; i < count; i++) {
        double busy_us = fmax(profiles[i].shares[unit], 0) * profiles[i].trial->time_us;
        ksi_point point;
        ksi_features_describe(features, &profiles[i].trial->config, &point);
        ksi_surrogate_observe(surrogate, &point, log(busy_us / scale_us + negligible));
    }
    ksi_surrogate_fit(surrogate, FIT_STEPS);
}

ks_status ksi_unit_model_update(ksi_unit_model *model, const ksi_search *search,
                                const ksi_features *features)
{
    profile profiles[KSI_MOST_LEARNT_PROFILES];
    size_t total, count = gather(search, profiles, &total);
    if (total == model->profile_count)
        return KS_OK;
    model->profile_count = total;
    model->scale_us = search->attempts[search->best].trial->time_us;

    for (ksi_unit unit = 0; unit < KSI_UNIT_COUNT; unit++) {
        if (!model->of_unit[unit] && matters(unit, profiles, count)) {
            model->of_unit[unit] = calloc(1, sizeof(ksi_surrogate));
            if (!model->of_unit[unit])
                return ksi_out_of_memory();
            ksi_features_begin_surrogate(features, deviation, model->of_unit[unit]);
        }
        if (model->of_unit[unit])
            learn(model->of_unit[unit], unit, profiles, count, features, model->scale_us);
    }
    return KS_OK;
}

void ksi_unit_model_clear(ksi_unit_model *model)
{
    for (ksi_unit unit = 0; unit < KSI_UNIT_COUNT; unit++)
        free(model->of_unit[unit]);
    *model = (ksi_unit_model){0};
}

double ksi_unit_model_bound(const ksi_unit_model *model, const ksi_point *point)
{
    double sum = 0;
    for (ksi_unit unit = 0; unit < KSI_UNIT_COUNT; unit++) {
        if (!model->of_unit[unit])
            continue;
        ksi_prediction busy;
        ksi_surrogate_predict(model->of_unit[unit], point, &busy);
        sum += exp(norm_order * busy.mean);
    }
    return sum > 0 && isfinite(sum) ? log(model->scale_us) + log(sum) / norm_order : 0;
}
