#include "model/config.h"

#include <stdlib.h>

#include "base/hash.h"
#include "model/kernel_family.h"

bool ksi_config_advance(ks_config *config, size_t first, size_t end)
{
    for (size_t i = end; i-- > first;) {
        if (++config->index[i] < config->family->parameters[i].value_count)
            return true;
        config->index[i] = 0;
    }
    return false;
}

const char *ksi_config_why_illegal(const ks_device *device, const ks_problem *problem,
                                   const ks_config *config)
{
    const ksi_family_ops *ops = config->family->ops;
    return ops->why_illegal ? ops->why_illegal(device, problem, config) : NULL;
}

size_t ksi_config_workspace_bytes(const ks_device *device, const ks_problem *problem,
                                  const ks_config *config)
{
    const ksi_family_ops *ops = config->family->ops;
    return ops->workspace_bytes ? ops->workspace_bytes(device, problem, config) : 0;
}

ks_status ksi_enumerate(const ks_device *device, const ks_problem *problem, ksi_visit_fn *visit,
                        void *user)
{
    if (problem->family->ops->enumerate)
        return problem->family->ops->enumerate(device, problem, visit, user);
    ks_config config = {.family = problem->family};
    do {
        if (!ksi_config_why_illegal(device, problem, &config))
            KSI_TRY(visit(user, &config));
    } while (ksi_config_advance(&config, 0, config.family->parameter_count));
    return KS_OK;
}

typedef struct workspace_survey {
    const ks_device *device;
    const ks_problem *problem;
    size_t most;
} workspace_survey;

static ks_status note_workspace(void *user, const ks_config *config)
{
    workspace_survey *survey = user;
    size_t needed = ksi_config_workspace_bytes(survey->device, survey->problem, config);
    survey->most = needed > survey->most ? needed : survey->most;
    return KS_OK;
}

size_t ksi_most_workspace_bytes(const ks_device *device, const ks_problem *problem)
{
    workspace_survey survey = {device, problem, 0};
    if (problem->family->ops->workspace_bytes)
        ksi_enumerate(device, problem, note_workspace, &survey);
    return survey.most;
}

ks_status ksi_config_binary(const ks_device *device, const ks_problem *problem,
                            const ks_config *config, uint64_t *hash)
{
    *hash = ksi_hash(KSI_HASH_START, config->index, sizeof config->index);
    if (!config->family->ops->build)
        return KS_OK;
    ksi_build build = {0};
    ks_status status = config->family->ops->build(device, problem, config, &build);
    *hash = ksi_hash(build.source_hash, build.options.data, build.options.length);
    free(build.options.data);
    return status == KS_OK && build.options.failed ? ksi_out_of_memory() : status;
}

static ks_status keep_first(void *first, const ks_config *config)
{
    *(ks_config *)first = *config;
    return KS_ERROR_CANCELLED;
}

ks_status ksi_config_default(const ks_device *device, const ks_problem *problem, ks_config *config)
{
    const ks_family *family = problem->family;
    *config = (ks_config){.family = family};
    if (family->ops->default_config)
        family->ops->default_config(device, problem, config);
    const char *reason = ksi_config_why_illegal(device, problem, config);
    if (!reason)
        return KS_OK;

    ks_status status = ksi_enumerate(device, problem, keep_first, config);
    if (status == KS_OK)
        return ksi_fail(KS_ERROR_NOT_FOUND,
                        "no configuration of %s is legal for this problem on %s: %s", family->name,
                        device->name, reason);
    return status == KS_ERROR_CANCELLED ? KS_OK : status;
}

ks_status ks_config_copy(const ks_config *config, ks_config **copy)
{
    KSI_REQUIRE_OUT(copy);
    KSI_REQUIRE(config);
    *copy = malloc(sizeof **copy);
    if (!*copy)
        return ksi_out_of_memory();
    **copy = *config;
    ksi_retain(config->family);
    return KS_OK;
}

ks_status ks_config_default(const ks_device *device, const ks_problem *problem, ks_config **config)
{
    KSI_REQUIRE_OUT(config);
    KSI_REQUIRE(device);
    KSI_REQUIRE(problem);
    ks_config chosen;
    KSI_TRY(ksi_config_default(device, problem, &chosen));
    return ks_config_copy(&chosen, config);
}

const ks_family *ks_config_family(const ks_config *config)
{
    return config ? config->family : NULL;
}

const ks_value *ks_config_value(const ks_config *config, const char *parameter)
{
    int index = config && parameter ? ksi_family_find_parameter(config->family, parameter) : -1;
    return index < 0 ? NULL : ksi_config_value(config, (size_t)index);
}

/* A parameter at its default does not count, so that adding one to a kernel changes no id. */
static bool counts_in_id(const ks_config *config, size_t parameter)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    if (!member || ksi_kernel_family_of(config->family)->always_in_id[parameter])
        return true;
    bool names_kernel = parameter == 0 && config->family->kernel_count > 1;
    return config->index[parameter] != (names_kernel ? 0 : member->defaults.index[parameter]);
}

bool ksi_config_ignores(const ks_config *config, size_t parameter)
{
    return parameter > 0 && !counts_in_id(config, parameter) &&
           !ksi_kernel_of(config)->has[parameter];
}

uint64_t ks_config_id(const ks_config *config)
{
    uint64_t id = 0;
    for (size_t i = 0; config && i < config->family->parameter_count; i++) {
        if (!counts_in_id(config, i))
            continue;
        const ks_value *value = ksi_config_value(config, i);
        double number = ksi_value_number(value);
        uint64_t hash = ksi_hash_string(KSI_HASH_START, config->family->parameters[i].name);
        hash = value->type == KS_VALUE_STRING ? ksi_hash_string(hash, value->string)
                                              : ksi_hash(hash, &number, sizeof number);
        id += ksi_mix(hash); /* a sum, so that the order of the parameters does not matter */
    }
    return id;
}

ks_status ks_config_check(const ks_config *config, const ks_device *device,
                          const ks_problem *problem)
{
    KSI_REQUIRE(config);
    KSI_REQUIRE(device);
    KSI_REQUIRE(problem);
    if (config->family != problem->family)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "the configuration and the problem are of different families");
    const char *reason = ksi_config_why_illegal(device, problem, config);
    return reason ? ksi_fail(KS_ERROR_ILLEGAL, "%s", reason) : KS_OK;
}

void ks_config_release(ks_config *config)
{
    if (config)
        ks_family_release((ks_family *)config->family);
    free(config);
}
