/* The right answer for a fixture, and the tolerances that go with it. */
#pragma once

#include "signals/gpu_fixture.h"

/* Elements that are checked together: an output, or one field of its structs. */
typedef struct ksi_output {
    size_t buffer;
    int field;         /* or -1 */
    harness_task task; /* all but the job */
} ksi_output;

/* Starts with its fixture set, and the rest zero. */
typedef struct ksi_answer {
    ksi_fixture *fixture;
    bool is_known, has_warned;

    char *right[KSI_MAX_ARGUMENTS]; /* on the GPU; NULL for a buffer that is not compared */
    size_t right_bytes;
    ksi_output *outputs;
    size_t output_count, output_capacity;

    ks_config config;     /* the one that wrote it, for KSI_REFERENCE_CONFIG, */
    uint64_t launch_hash; /* and its launch */

    void *before[KSI_MAX_ARGUMENTS], *after[KSI_MAX_ARGUMENTS]; /* for the verifying callback */
} ksi_answer;

/* Takes the memory that it needs. Clear it afterwards, even after a failure. */
ks_status ksi_answer_open(ksi_answer *answer);

/* Works out the answer that `trial` is to be compared with, unless it is already there. */
ks_status ksi_answer_find(ksi_answer *answer, const ks_trial *trial);

/* True if working it out means launching the trial's own configuration. */
bool ksi_is_own_reference(const ks_trial *trial);

/* Enqueues a job of the harness on an output in the first set. */
ks_status ksi_answer_run(const ksi_answer *answer, const ksi_output *output, harness_job job);

/* Records in a trial what its output was compared with. */
ks_status ksi_answer_name(const ksi_answer *answer, ks_trial *trial);

/* Frees all but the fixture. */
void ksi_answer_clear(ksi_answer *answer);
