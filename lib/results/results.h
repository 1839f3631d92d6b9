/* What the rest of lib/store sees of a ks_results. */
#pragma once

#include "results/entries.h"

/* The entries that no upper layer hides and that match the family, GPU and problem of `filter`
 * (which has been read; NULL matches all). Give them to ksi_entries_clear(). */
ks_status ksi_results_entries(const ks_results *results, const ks_export_options *filter,
                              ksi_entries *entries);

/* As ks_results_merge(). */
ks_status ksi_results_merge_entries(ks_results *results, const ksi_entries *more);

/* Drops the entries that do not match. */
ks_status ksi_entries_filter(ksi_entries *entries, const ks_export_options *filter);

/* Makes a snapshot of `layers`, the top one first. */
ks_status ksi_records_resolve(const ks_family *family, const ksi_entries *const *layers,
                              size_t layer_count, ksi_records **records);

const ks_family *ksi_records_family(const ksi_records *records);
