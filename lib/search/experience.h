/* Measurements of other problems and GPUs, put in the terms of one search. */
#pragma once

#include "logs/recording.h"
#include "search/strategy.h"

enum { KSI_MOST_EXPERIENCES = 4, KSI_MOST_LEADERS = 24 };

/* The logarithm of a cost, which is negative if the objective is maximized. */
static inline double ksi_log_cost(double cost)
{
    return cost > 0 ? log(cost) : -log(-cost);
}

typedef struct ksi_sample {
    ks_config config; /* of the search's family, but perhaps not in its space */
    double log_cost;  /* INFINITY if it failed */
} ksi_sample;

/* One problem on one GPU: part of a recording, or an earlier search of the run. */
typedef struct ksi_experience {
    const ks_device *device;
    const ks_problem *problem;
    double distance; /* from the search, in doublings of a size */
    const ksi_recording *recording;
    const ksi_search *earlier;
} ksi_experience;

/* Fills `found` with the nearest, nearest first. */
size_t ksi_find_experience(const ksi_search *search, const ksi_recording *recordings,
                           ksi_experience found[KSI_MOST_EXPERIENCES]);

/* What a sample's cost is: the objective, or the busiest unit's time in a profile. */
typedef enum ksi_measure { KSI_OBJECTIVE, KSI_BUSIEST_UNIT } ksi_measure;

/* Free *samples afterwards, also after a failure. */
ks_status ksi_experience_samples(const ksi_search *search, const ksi_experience *experience,
                                 ksi_measure measure, ksi_sample **samples, size_t *count);

typedef struct ksi_past_leader {
    const ks_config *config;
    double distance; /* of its problem; a runner-up counts as farther away */
} ksi_past_leader;

/* The same, for the leaders of stored records and the winners of the run's earlier searches. */
size_t ksi_find_leaders(const ksi_search *search, ksi_past_leader found[KSI_MOST_LEADERS]);
