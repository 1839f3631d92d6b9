/* Whether stored data is still about today's code. A record carries the hash of its winner's
 * kernel. A trial log, like a record of release 1.0, carries the hash of the whole family. */
#pragma once

#include "model/family.h"

/* The hash to store for `config`, which was measured when its family had `family_hash`. */
uint64_t ksi_config_source_hash(const ks_config *config, uint64_t family_hash);

/* Whether the configuration's kernel has, or may have, changed since `stored_hash`. */
bool ksi_config_is_stale(const ks_config *config, uint64_t stored_hash);

/* Whether `family_hash` is the family's own, or was until kernels were added to it. */
bool ksi_family_had_hash(const ks_family *family, uint64_t family_hash);

/* Whether a log whose parameters are the keys of this object is of that built-in family, and not
 * of a user's family with the same name. */
bool ksi_family_had_parameters(const ks_family *family, const json_t *parameters);
