/* Picking stored records by family, GPU and problem. */
#pragma once

#include "results/stored_set.h"

/* Drops the records that do not match. */
ks_status ksi_stored_set_filter(ksi_stored_set *set, const ks_export_options *filter);
