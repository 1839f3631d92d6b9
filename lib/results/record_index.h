/* One family's usable records through all layers, indexed for exact and nearest look-ups. This is
 * what search and the runtime see of stored results. */
#pragma once

#include "results/stored_set.h"

/* Immutable: later changes to the results make a new one. */
typedef struct ksi_record_index ksi_record_index;

/* `layers` has the top one first. */
ks_status ksi_index_create(const ks_family *family, const ksi_stored_set *const *layers,
                           size_t layer_count, ksi_record_index **records);

const ks_family *ksi_index_family(const ksi_record_index *records);
size_t ksi_index_count(const ksi_record_index *records);
const ksi_record *ksi_index_at(const ksi_record_index *records, size_t index);

/* The record for exactly this GPU and problem, or NULL. With `method`, only one measured that way
 * for that objective; without, the one that choosing would use. */
const ksi_record *ksi_index_find(const ksi_record_index *records, const ks_device *device,
                                 const ks_problem *problem, const ksi_method *method);

typedef struct ksi_neighbor {
    const ksi_record *record;
    float distance; /* as ksi_problem_distance() */
} ksi_neighbor;

/* The GPUs that have records, each given by one of them. */
size_t ksi_index_gpu_count(const ksi_record_index *records);
const ksi_record *ksi_index_gpu(const ksi_record_index *records, size_t gpu);

/* Gives `device`. If only its name is known, gives `room` instead, filled with the capability and
 * SM count that its records state. */
const ks_device *ksi_index_describe(const ksi_record_index *records, const ks_device *device,
                                    ks_device *room);

typedef bool ksi_record_test_fn(void *user, const ksi_record *record);

/* Fills `neighbors` with up to `most` records of that GPU that pass `test` (NULL: any), nearest
 * first, one per problem. */
size_t ksi_index_nearest(const ksi_record_index *records, size_t gpu, const ks_problem *problem,
                         ksi_record_test_fn *test, void *user, ksi_neighbor *neighbors,
                         size_t most);

ksi_record_index *ksi_index_retain(const ksi_record_index *records);
void ksi_index_release(ksi_record_index *records);
