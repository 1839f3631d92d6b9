/* Stored results as search and the runtime see them: resolved against one family. */
#pragma once

#include <kernelselect/results.h>

#include "model/family.h"

enum { KSI_MAX_LEADERS = 4 };

typedef struct ksi_leader {
    ks_config config;
    double time_us, spread; /* an imported record with an objective may lack the time: NaN */
    double score;           /* the objective's value; time_us, unless the record names another */
} ksi_leader;

/* How a time was measured. Times of unlike methods are never ranked together. */
typedef struct ksi_method {
    const char *name;      /* such as "graph-cold", "graph-warm", "host" or "kernel-tuner" */
    const char *objective; /* NULL for time */
    bool maximize;
    int32_t driver_version; /* 13000 for 13.0; 0 if unknown */
    int32_t nvrtc_version;
} ksi_method;

/* Orders by name and objective; 0 means that their times can be ranked together. */
int ksi_method_compare(const ksi_method *a, const ksi_method *b);

typedef struct ksi_record {
    ks_problem problem;
    uint64_t source_hash;
    const char *gpu;
    int32_t capability, sm_count;
    ksi_method method;
    int64_t measured_at; /* microseconds since 1970 */
    const char *source;  /* its layer, as in ks_choice_info; not stored */

    const ksi_leader *leaders; /* best first; at least one */
    size_t leader_count;
} ksi_record;

/* An immutable snapshot of one family's usable records, on every GPU, through all layers. */
typedef struct ksi_records ksi_records;

ks_status ksi_results_records(const ks_results *results, const ks_family *family,
                              ksi_records **records);
size_t ksi_records_count(const ksi_records *records);
const ksi_record *ksi_records_at(const ksi_records *records, size_t index);

/* The record for exactly this GPU and problem, or NULL. With `method`, only one measured that way
 * for that objective; without, the one that choosing would use. */
const ksi_record *ksi_records_find(const ksi_records *records, const ks_device *device,
                                   const ks_problem *problem, const ksi_method *method);

typedef struct ksi_neighbor {
    const ksi_record *record;
    float distance; /* as ksi_problem_distance() */
} ksi_neighbor;

/* The GPUs that have records, each given by one of them. */
size_t ksi_records_gpu_count(const ksi_records *records);
const ksi_record *ksi_records_gpu(const ksi_records *records, size_t gpu);
bool ksi_record_is_of(const ksi_record *record, const ks_device *device);

/* `device`, or if that is a mere name, a stand-in in `room` with what its records tell of it. */
const ks_device *ksi_records_describe(const ksi_records *records, const ks_device *device,
                                      ks_device *room);

typedef bool ksi_record_test_fn(void *user, const ksi_record *record);

/* Fills `neighbors` with up to `most` records of that GPU that pass `test` (NULL: any), nearest
 * first, one per problem. */
size_t ksi_records_nearest(const ksi_records *records, size_t gpu, const ks_problem *problem,
                           ksi_record_test_fn *test, void *user, ksi_neighbor *neighbors,
                           size_t most);

ksi_records *ksi_records_retain(const ksi_records *records);
void ksi_records_release(ksi_records *records);

/* NULL, or what has changed since it was measured. Versions that are 0 are not compared. */
const char *ksi_record_staleness(const ksi_record *record, int32_t driver_version,
                                 int32_t nvrtc_version);

/* Copies a record into the writable layer, in place of any with its key. */
ks_status ksi_results_add(ks_results *results, const ksi_record *record);

/* For a record that is not fresh: a newer one of its key stays. */
ks_status ksi_results_merge_record(ks_results *results, const ksi_record *record);

bool ksi_results_have_file(const ks_results *results);
ks_results *ksi_results_retain(const ks_results *results);
