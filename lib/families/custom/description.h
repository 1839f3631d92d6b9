#pragma once

#include <kernelselect/custom.h>

#include "model/value.h"

enum { KSI_MAX_METRICS = 32, KSI_MAX_HINTS = 256 };

typedef struct ksi_callbacks {
    ks_restriction_fn *is_legal;
    ks_verify_fn *verify;
    ks_measure_fn *measure;
    ks_generate_fn *generate;
    void *is_legal_user, *verify_user, *measure_user, *generate_user;
} ksi_callbacks;

/* All but the callbacks is kept as JSON, which a family can share and a worker can be sent. Its
 * members are checked as they are added and never change afterwards. Bytes that need not be text,
 * the source and the arguments' data, are strings in the array "blobs", and named by their index.
 */
struct ks_description {
    json_t *json;
    ksi_callbacks callbacks;
};

/* `values` is an array, or an expression that gives one. `default_value` may be NULL. */
ks_status ksi_description_add_parameter(ks_description *description, const char *name,
                                        const json_t *values, const json_t *default_value);

/* Leaves a family that has only its space, and gives `reason` to whoever wants its kernel. */
ks_status ksi_description_drop_kernel(ks_description *description, const char *reason);

/* For messages: the file that a description's JSON was read from, or else its name. */
const char *ksi_description_origin(const json_t *json);
