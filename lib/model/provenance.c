#include "model/provenance.h"

#include "model/kernel_family.h"

/* Whether the family's hash was that when its last kernel was `member`, or a later one. */
static bool is_covered(const ksi_family_kernel *member, uint64_t family_hash)
{
    const ks_family *family = member->defaults.family;
    for (; member < ksi_kernel_family_of(family)->members + family->kernel_count; member++)
        if (member->family_hash == family_hash)
            return true;
    return false;
}

uint64_t ksi_config_source_hash(const ks_config *config, uint64_t family_hash)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    return member && is_covered(member, family_hash) ? member->source_hash : family_hash;
}

bool ksi_config_is_stale(const ks_config *config, uint64_t stored_hash)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    uint64_t today = member ? member->source_hash : config->family->source_hash;
    return today && stored_hash && ksi_config_source_hash(config, stored_hash) != today;
}

bool ksi_family_had_hash(const ks_family *family, uint64_t family_hash)
{
    return family->kernel_count > 0 ? is_covered(ksi_kernel_family_of(family)->members, family_hash)
                                    : family->source_hash == family_hash;
}

/* The family may have gained parameters since. A user's family could have a few with the same
 * names, but hardly most of the first kernel's and no other. */
bool ksi_family_had_parameters(const ks_family *family, const json_t *parameters)
{
    size_t known = 0;
    for (size_t i = 0; i < family->parameter_count; i++)
        known += json_object_get(parameters, family->parameters[i].name) != NULL;
    return known == json_object_size(parameters) &&
           2 * known > ksi_kernel_family_of(family)->members[0].binding_count;
}
