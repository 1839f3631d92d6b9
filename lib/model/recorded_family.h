/* A family known only from stored data: it has parameters and problems, but no code. */
#pragma once

#include "model/family.h"

/* `parameters` maps each name to an array of its values, in order, or is NULL. `problems` is an
 * array of problem objects; together they give the family's sizes and traits. The default
 * configuration has every first value. */
ks_status ksi_recorded_family_create(const char *name, const json_t *parameters,
                                     const json_t *problems, ks_family **family);

/* For data that says more. Only before the family is shared. */
void ksi_recorded_family_set_default(ks_family *family, const ks_config *config);
ks_status ksi_recorded_family_add_hint(ks_family *family, const ksi_hint *hint);

/* What sizes are called when nobody has named them, as in "512x512": x, y, z, and so on. */
extern const char *const ksi_bare_size_names[KSI_MAX_SIZES];
