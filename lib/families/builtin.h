/* The built-in families, as lib/calls sees them. They are static. */
#pragma once

#include <kernelselect/layernorm.h>
#include <kernelselect/layernorm_backward.h>

#include "families/gemm/arguments.h"
#include "model/family.h"

/* NULL past the last. */
const ks_family *ksi_builtin_family(size_t index);

/* NULL if there is none of that name. */
const ks_family *ksi_builtin_named(const char *name);

const ks_family *ksi_gemm_family(void);
const ks_family *ksi_grouped_gemm_family(void);
const ks_family *ksi_layernorm_family(void);
const ks_family *ksi_layernorm_backward_family(void);

/* On the warm path. Each checks the caller's arguments, copies them with the defaults filled in,
 * and gives the problem that they pose. Missing buffers are an error only if `launching`. */
ks_status ksi_gemm_settle(const ks_gemm_args *given, bool launching, gemm_call *call,
                          ks_problem *problem);
ks_status ksi_grouped_gemm_settle(const ks_grouped_gemm_args *given, bool launching,
                                  gemm_call *call, ks_problem *problem);
ks_status ksi_layernorm_settle(const ks_layernorm_args *given, bool launching,
                               ks_layernorm_args *args, ks_problem *problem);
ks_status ksi_layernorm_backward_settle(const ks_layernorm_backward_args *given, bool launching,
                                        ks_layernorm_backward_args *args, ks_problem *problem);
