/* What the rest of the library sees of a ks_results. */
#pragma once

#include <kernelselect/results.h>

#include "results/record_index.h"

/* The family's records through all layers. Of the shipped ones, it has only those of the GPU most
 * like `device`, or all if that is NULL. */
ks_status ksi_results_index(const ks_results *results, const ks_family *family,
                            const ks_device *device, ksi_record_index **records);

/* The records that no upper layer hides and that match the family, GPU and problem of `filter`
 * (NULL matches all). Give them to ksi_stored_set_clear(). */
ks_status ksi_results_list(const ks_results *results, const ks_export_options *filter,
                           ksi_stored_set *listed);

/* As ks_results_merge(). */
ks_status ksi_results_merge_set(ks_results *results, const ksi_stored_set *more);

/* Copies a record into the writable layer, in place of any with its key. */
ks_status ksi_results_add(ks_results *results, const ksi_record *record);

/* The same, but a newer record with that key stays. */
ks_status ksi_results_merge_record(ks_results *results, const ksi_record *record);

/* Undoes one ks_results_autosave(). */
void ksi_results_end_autosave(ks_results *results);

/* With autosave, saves what is new, unless saves have lately been slow. `results` may be NULL. */
void ksi_results_checkpoint(ks_results *results);

void ksi_results_warn_if_unwritable(const ks_results *results);
bool ksi_results_have_file(const ks_results *results);
ks_results *ksi_results_retain(const ks_results *results);
