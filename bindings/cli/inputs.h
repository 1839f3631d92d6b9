/* Turns the words of the command line into the library's handles, or ends the process. */
#pragma once

#include "command.h"

#define GPU_OPTION(target)                                                                         \
    {                                                                                              \
        "gpu", "NAME", "stand in for a GPU that is not present, such as H100", .text = (target)    \
    }
#define DEVICE_OPTION(target)                                                                      \
    {                                                                                              \
        "device", "N", "CUDA's number for the GPU; default: 0", .integer = (target)                \
    }
#define CUBLASLT_OPTION(target)                                                                    \
    {                                                                                              \
        "cublaslt", NULL, "count cuBLASLt's algorithms among a GEMM's kernels", .flag = (target)   \
    }
#define JSON_OPTION(target)                                                                        \
    {                                                                                              \
        "json", NULL, "print JSON", .flag = (target)                                               \
    }

/* The files, or else $KS_RESULTS, over the shipped results. */
ks_results *read_results(list files, bool without_shipped);

/* A built-in family, a description's, or one known from `results`, which may be NULL. */
ks_family *open_family(const char *name, const ks_results *results);
bool is_builtin(const char *name);

/* A stand-in for the GPU `name`, or with NULL this machine's GPU. If there is none either, it
 * assumes an H100, and says so if `it_matters`. */
ks_device *open_device(const char *name, bool it_matters);

/* Takes `device`, and gives it with cuBLASLt allowed if that is `wanted`. */
ks_device *allow_cublaslt(ks_device *device, bool wanted);

/* A GPU of this machine, by the number that --device gave. */
ks_device *open_gpu(int64_t ordinal, const char *needed_by);

/* Without `text`, the family's default problem, or a typical one for a built-in family. */
ks_problem *open_problem(const ks_family *family, const char *text);

/* Parameters that `text` leaves out have their default. With NULL, all do. */
ks_config *open_config(const ks_device *device, const ks_problem *problem, const char *text);
