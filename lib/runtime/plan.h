/* A plan, as the files of this folder share it. */
#pragma once

#include "runtime/context.h"

struct ks_plan {
    ks_context *context;
    ks_problem problem; /* its family is retained by the choice */
    ks_choice *choice;
    const ksi_variant *variant;
    size_t workspace_bytes;
    uint32_t miss;
};
