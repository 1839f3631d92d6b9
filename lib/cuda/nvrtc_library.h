/* Which NVRTC compiles for a GPU, where several are installed. Private to lib/cuda. */
#pragma once

#include <nvrtc.h>

#include "base/status.h"

#define KSI_NVRTC_FUNCTIONS(X)                                                                     \
    X(AddNameExpression)                                                                           \
    X(CompileProgram)                                                                              \
    X(CreateProgram)                                                                               \
    X(DestroyProgram)                                                                              \
    X(GetCUBIN)                                                                                    \
    X(GetCUBINSize)                                                                                \
    X(GetErrorString)                                                                              \
    X(GetLoweredName)                                                                              \
    X(GetNumSupportedArchs)                                                                        \
    X(GetPTX)                                                                                      \
    X(GetPTXSize)                                                                                  \
    X(GetProgramLog)                                                                               \
    X(GetProgramLogSize)                                                                           \
    X(GetSupportedArchs)                                                                           \
    X(Version)

/* Immutable, and kept for the life of the process. */
typedef struct ksi_nvrtc {
#define KSI_DECLARE(name) __typeof__(nvrtc##name) *(name);
    KSI_NVRTC_FUNCTIONS(KSI_DECLARE)
    KSI_DECLARE(SetFlowCallback) /* NULL before 12.8 */
#undef KSI_DECLARE
    int32_t version;
    bool knows_gpu;        /* false if none that is installed does */
    char *include_options; /* for the CUDA headers, one to a line */
} ksi_nvrtc;

/* Gives the NVRTC for that compute capability. Use it only until ksi_nvrtc_leave(): exits and forks
 * need to know whether a thread is inside it. */
ks_status ksi_nvrtc_enter(int32_t capability, const ksi_nvrtc **nvrtc);
void ksi_nvrtc_leave(void);

/* Whether to find out if the installed NVRTC is newer than `version`. Opening NVRTC would double
 * the time to a first launch, so this is true only if it is open already, or if `version` is known
 * to give slow code. */
bool ksi_nvrtc_is_worth_asking(int32_t version);

/* For one that does not know the GPU: says which to install. */
ks_status ksi_nvrtc_fail_unknown_gpu(const ksi_nvrtc *nvrtc, int32_t capability);
