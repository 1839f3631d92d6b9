/* The one path of every built-in family's public calls, which are in lib/calls. `operands` goes to
 * the family's launch. */
#pragma once

#include <kernelselect/context.h>

#include "model/family.h"

/* A problem, with the workspace on offer for it. */
typedef struct ksi_request {
    ks_problem problem;
    size_t workspace_bytes;
} ksi_request;

ks_status ksi_context_launch(ks_context *context, const ksi_request *request, const void *operands,
                             ks_stream stream);

/* What the fastest choice needs. */
ks_status ksi_context_workspace(ks_context *context, const ks_problem *problem, size_t *bytes);

/* The request must be for the plan's problem. */
ks_status ksi_plan_run(const ks_plan *plan, const ksi_request *request, const void *operands,
                       ks_stream stream);
