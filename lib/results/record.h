/* The result of tuning one problem on one GPU, in the terms of its family. */
#pragma once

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

bool ksi_record_is_of(const ksi_record *record, const ks_device *device);

/* How unlike `device` the record's GPU is: below 1 within a generation. Names only break ties. */
float ksi_gpu_dissimilarity(const ksi_record *record, const ks_device *device);

/* NULL, or what has changed since it was measured. Versions that are 0 are not compared. */
const char *ksi_record_staleness(const ksi_record *record, int32_t driver_version,
                                 int32_t nvrtc_version);
