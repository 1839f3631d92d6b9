/* A problem's test data on the GPU. */
#pragma once

#include "signals/gpu_harness.h"

/* Where a buffer lies, between its guard bands. */
typedef struct ksi_slot {
    size_t start, end;  /* within a set, or within the scratch area */
    size_t data, bytes; /* `bytes` is 0 for a buffer that is not on the GPU */
} ksi_slot;

typedef struct ksi_fixture {
    ksi_harness *harness;
    ks_problem problem;
    ksi_test test;
    ksi_slot slots[KSI_MAX_ARGUMENTS];
    char *image; /* one set, as it is before any launch */
    size_t set_bytes, set_count, scratch_bytes;
    bool spoilt; /* a candidate has written where it must not */
} ksi_fixture;

typedef struct ksi_candidate {
    ks_trial *trial;
    ksi_kernel kernel;
    double rough_us; /* of the one launch that was checked */
} ksi_candidate;

ks_status ksi_fixture_create(ksi_harness *harness, const ks_problem *problem,
                             ksi_fixture **fixture);
void ksi_fixture_destroy(ksi_fixture *fixture);

/* False for another problem, and once a candidate has written where it must not. */
bool ksi_fixture_serves(const ksi_fixture *fixture, const ks_problem *problem);

/* How many sets of buffers there are to rotate over. */
size_t ksi_fixture_set_count(const ksi_fixture *fixture);

/* Gives every set fresh inputs and poisoned outputs. */
ks_status ksi_fixture_refresh(const ksi_fixture *fixture);

/* Enqueues one launch, on set `turn` modulo their number. */
ks_status ksi_fixture_launch(const ksi_fixture *fixture, const ksi_candidate *candidate,
                             size_t turn);

/* NULL for a buffer that is not on the GPU. */
char *ksi_fixture_address(const ksi_fixture *fixture, size_t buffer, size_t set);
void ksi_fixture_list_addresses(const ksi_fixture *fixture, size_t set, void **addresses);

/* Enqueues HARNESS_GUARD or HARNESS_INSPECT for the copy of a buffer that lies at `data`. */
ks_status ksi_fixture_run_guard_job(const ksi_fixture *fixture, harness_job job, size_t index,
                                    char *data);

/* For a buffer whose initial or expected elements the host has to work out. */
ks_status ksi_fixture_upload_computed(const ksi_fixture *fixture, size_t index, bool expected,
                                      char *data);

/* The byte that fills an output before a check. */
unsigned char ksi_poison_of(ks_dtype dtype);

/* As ksi_blame(), for a status from running the candidate. */
ks_status ksi_blame_run(ks_trial *trial, ks_status status);
