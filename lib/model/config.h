#pragma once

#include "base/packed_object.h"
#include "model/family.h"

static inline const ks_value *ksi_config_value(const ks_config *config, size_t parameter)
{
    return &config->family->parameters[parameter].values[config->index[parameter]];
}

static inline int ksi_config_int(const ks_config *config, size_t parameter)
{
    return (int)ksi_config_value(config, parameter)->integer;
}

static inline bool ksi_config_equal(const ks_config *a, const ks_config *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Steps the parameters from `first` to before `end` like an odometer. False once it has come
 * round to their first values. */
bool ksi_config_advance(ks_config *config, size_t first, size_t end);

/* NULL if legal. */
const char *ksi_config_why_illegal(const ks_device *, const ks_problem *, const ks_config *);
size_t ksi_config_workspace_bytes(const ks_device *, const ks_problem *, const ks_config *);

/* Visits the legal configurations, until `visit` gives a status other than KS_OK. */
ks_status ksi_enumerate(const ks_device *, const ks_problem *, ksi_visit_fn *visit, void *user);

/* The most workspace that any of them needs. */
size_t ksi_most_workspace_bytes(const ks_device *, const ks_problem *);

/* Equal for legal configurations that share a binary. Without a kernel, each has its own. */
ks_status ksi_config_binary(const ks_device *, const ks_problem *, const ks_config *,
                            uint64_t *hash);

/* Always legal. KS_ERROR_NOT_FOUND if nothing is. */
ks_status ksi_config_default(const ks_device *, const ks_problem *, ks_config *config);

ks_status ksi_config_parse(const ks_family *family, const char *text, const ks_config *base,
                           ks_config *config);
void ksi_config_print(ksi_text *text, const ks_config *config);

/* An object by parameter name. NULL if out of memory. */
json_t *ksi_config_to_json(const ks_config *config);

/* Whether the parameter is only other kernels', and release 1.0 did not write it either. */
bool ksi_config_ignores(const ks_config *config, size_t parameter);

/* Accepts only the family's parameters, with declared values. One that is left out takes its
 * default in a built-in family, and must have only one value in any other. */
ks_status ksi_config_from_json(const ks_family *family, const json_t *json, ks_config *config);
ks_status ksi_config_from_packed(const ks_family *family, const ksi_packed_object *object,
                                 ks_config *config);
