/* Chooses the configuration whose output a user's candidate is compared with. The host chooses, so
 * that the choice outlives a worker that a bad configuration takes down. */
#pragma once

#include "signals/source.h"

/* Starts as {0}; free `choices` afterwards. */
typedef struct ksi_references {
    struct ksi_reference_choice *choices;
    size_t count, capacity;
} ksi_references;

/* The configuration that the family's reference_rule names for a candidate. */
ks_status ksi_reference_for(const ks_device *, const ks_problem *, const ks_config *candidate,
                            ks_config *config);

/* Sets the trial's reference_config, if its family needs one. Unless the user has named the
 * reference, one that does not work gives way to the trial's own configuration, and if that does
 * not work either, the trial fails. */
ks_status ksi_assign_reference(ksi_references *references, ksi_source *source,
                               const ks_device *device, ks_trial *trial);
