#include "model/nearest.h"

#include <math.h>
#include <stdlib.h>

#include "model/config.h"

/* A changed parameter costs 1. The rest is so small that it only breaks ties. */
static const double preferred_cost = 1e-2, whole_range_cost = 1e-4;

typedef struct search {
    ks_config wanted, nearest;
    ksi_parameter_set fixed, preferred;
    double distance;
} search;

static double distance_to(const search *s, const ks_config *config)
{
    double distance = 0;
    for (size_t i = 0; i < config->family->parameter_count; i++) {
        int steps = abs(config->index[i] - s->wanted.index[i]);
        if (steps > 0 && ksi_parameter_is_in(s->fixed, i))
            return INFINITY;
        if (steps > 0)
            distance +=
                1 + preferred_cost * ksi_parameter_is_in(s->preferred, i) +
                whole_range_cost * steps / (double)config->family->parameters[i].value_count;
    }
    return distance;
}

static ks_status consider(void *user, const ks_config *config)
{
    search *s = user;
    double distance = distance_to(s, config);
    if (distance < s->distance) {
        s->distance = distance;
        s->nearest = *config;
    }
    return KS_OK;
}

static void try_single_changes(const ks_device *device, const ks_problem *problem, search *s)
{
    for (size_t i = 0; i < problem->family->parameter_count; i++) {
        ks_config config = s->wanted;
        for (size_t value = 0; value < problem->family->parameters[i].value_count; value++) {
            config.index[i] = (uint16_t)value;
            if (distance_to(s, &config) < s->distance &&
                !ksi_config_why_illegal(device, problem, &config))
                consider(s, &config);
        }
    }
}

ks_status ksi_config_make_legal(const ks_device *device, const ks_problem *problem,
                                ksi_parameter_set fixed, ksi_parameter_set preferred,
                                ks_config *config)
{
    const char *reason = ksi_config_why_illegal(device, problem, config);
    if (!reason)
        return KS_OK;
    search s = {.wanted = *config, .fixed = fixed, .preferred = preferred, .distance = INFINITY};

    /* One change is usually enough, which spares going through the whole space. */
    try_single_changes(device, problem, &s);
    if (isinf(s.distance))
        KSI_TRY(ksi_enumerate(device, problem, consider, &s));
    if (isinf(s.distance))
        return ksi_fail(KS_ERROR_NOT_FOUND, "no configuration is legal: %s", reason);
    *config = s.nearest;
    return KS_OK;
}
