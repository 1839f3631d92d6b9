/* Fills the table of routes.h: chooses a configuration for a request, and loads its kernel. */
#pragma once

#include "runtime/context.h"

/* A route that is not in the table yet. */
typedef struct ksi_draft {
    ksi_route route;
    ks_config config; /* its family is NULL until one is chosen */
    size_t offered_bytes;
    uint64_t generation;
    bool has_record, is_published;
} ksi_draft;

ks_status ksi_draft_choose(ks_context *context, const ksi_request *request, ksi_draft *draft);
ks_status ksi_draft_load(ks_context *context, ksi_draft *draft, ksi_effort effort);

/* If the problem has no exact record, adds it to the misses, whose launches are counted. */
void ksi_draft_note_if_inexact(ks_context *context, ksi_draft *draft);

/* Puts the route in the table, unless another thread has put one there that is further along.
 * False if the results changed after the choice, which must then be made again. */
bool ksi_draft_publish(ks_context *context, const ksi_draft *draft);

/* Chooses, and remembers the choice, but loads nothing. */
ks_status ksi_route_choose(ks_context *context, const ksi_request *request, ksi_route *route);

/* Compiles in parallel, loads, and routes each request to its kernel. One that fails keeps the
 * route that it had, and gives its status at the end. */
ks_status ksi_route_all(ks_context *context, const ksi_request *requests, size_t count,
                        bool is_prepared);

/* After the results have changed: chooses anew for every route. */
ks_status ksi_route_again(ks_context *context);

/* After a failure that may pass: a later launch asks for the chosen kernel again. */
void ksi_route_retry_later(ks_context *context, const ksi_request *request);

/* Suggests allowing cuBLASLt, once, where the GPU has only the portable kernel and no records. */
void ksi_warn_if_unmeasured(ks_context *context, const ksi_record_index *records,
                            const ks_problem *problem, const ks_config *chosen);

/* Passes a failure on, with the problem before its message. */
ks_status ksi_fail_for(ks_status status, const ks_problem *problem);
