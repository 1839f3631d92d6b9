/* The one path of every built-in family's public launches, which are in lib/calls. */
#pragma once

#include <kernelselect/context.h>

#include "model/family.h"

/* A problem, with the workspace on offer for it. */
typedef struct ksi_request {
    ks_problem problem;
    size_t workspace_bytes;
} ksi_request;

/* A launch that is under way, through a context or a plan. */
typedef struct ksi_call ksi_call;

/* A family's part: checks its sized argument struct, and ends in ksi_call_enqueue(). What it does
 * may depend on the struct's bytes alone, since it is skipped when the same ones come again. */
typedef ks_status ksi_call_fn(ksi_call *call, const void *args);

ks_status ksi_context_launch(ks_context *context, ksi_call_fn *function, const void *args,
                             ks_stream stream);
ks_status ksi_plan_launch(const ks_plan *plan, ksi_call_fn *function, const void *args,
                          ks_stream stream);

/* `operands` goes to the family's launch. With `is_empty`, a context has nothing to do. */
ks_status ksi_call_enqueue(ksi_call *call, const ksi_request *request, const void *operands,
                           bool is_empty);

/* What the fastest choice needs. */
ks_status ksi_context_workspace(ks_context *context, const ks_problem *problem, size_t *bytes);
