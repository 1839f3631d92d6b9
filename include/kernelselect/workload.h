/* A weighted list of problems, read from a CSV file. Immutable; share it freely. */
#ifndef KERNELSELECT_WORKLOAD_H
#define KERNELSELECT_WORKLOAD_H

#include "family.h"

KS_BEGIN_DECLS

typedef struct ks_workload ks_workload;

/* Gives the workload in a CSV file, which the caller releases. The header row names the family's
 * sizes and traits, and optionally "weight" and "class". Other columns are passed over, with a
 * warning. */
KS_API ks_status ks_workload_load(const ks_family *family, const char *path,
                                  ks_workload **workload);

/* The number of problems. */
KS_API size_t ks_workload_count(const ks_workload *workload);

/* Its problems, as an array that ks_tune_options takes. The workload owns them. */
KS_API const ks_problem *const *ks_workload_problems(const ks_workload *workload);

/* Their weights, in the same order. The workload owns them. */
KS_API const double *ks_workload_weights(const ks_workload *workload);

/* The class of the problem at `index`, which the workload owns; "" if the file gives none. */
KS_API const char *ks_workload_class(const ks_workload *workload, size_t index);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_workload_release(ks_workload *workload);

KS_END_DECLS

#endif
