/* The legal configurations of a family for one device and problem, ordered by the family's
 * parameters, the last varying fastest. Immutable; share it freely. ks_config_check() says why a
 * configuration is not among them. */
#ifndef KERNELSELECT_SPACE_H
#define KERNELSELECT_SPACE_H

#include "family.h"

KS_BEGIN_DECLS

typedef struct ks_space ks_space;

/* Gives the space, which the caller releases. KS_ERROR_LIMIT for more than ten million legal
 * configurations, or for restrictions that take more than a few seconds' work to apply. */
KS_API ks_status ks_space_create(const ks_device *device, const ks_problem *problem,
                                 ks_space **space);

/* The number of legal configurations. */
KS_API size_t ks_space_count(const ks_space *space);

/* Gives the configuration at `index`, which the caller releases. */
KS_API ks_status ks_space_config(const ks_space *space, size_t index, ks_config **config);

/* Gives the configuration's index, or KS_ERROR_NOT_FOUND if it is not in the space. */
KS_API ks_status ks_space_find(const ks_space *space, const ks_config *config, size_t *index);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_space_release(ks_space *space);

KS_END_DECLS

#endif
