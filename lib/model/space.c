#include "model/space.h"

#include <stdlib.h>

#include "base/array.h"

static uint64_t encode(const ks_config *config)
{
    uint64_t code = 0;
    for (size_t i = 0; i < config->family->parameter_count; i++)
        code = code * config->family->parameters[i].value_count + config->index[i];
    return code;
}

ks_config ksi_space_at(const ks_space *space, size_t index)
{
    ks_config config = {.family = space->family};
    uint64_t code = space->codes[index];
    for (size_t i = space->family->parameter_count; i-- > 0;) {
        size_t radix = space->family->parameters[i].value_count;
        config.index[i] = (uint16_t)(code % radix);
        code /= radix;
    }
    return config;
}

int ksi_compare_codes(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

size_t ksi_space_find(const ks_space *space, const ks_config *config)
{
    if (space->count == 0)
        return KSI_ABSENT;
    uint64_t code = encode(config);
    const uint64_t *found =
        bsearch(&code, space->codes, space->count, sizeof code, ksi_compare_codes);
    return found ? (size_t)(found - space->codes) : KSI_ABSENT;
}

static ks_status create_empty(const ks_family *family, ks_space **space)
{
    uint64_t combinations = 1;
    for (size_t i = 0; i < family->parameter_count; i++)
        if (__builtin_mul_overflow(combinations, family->parameters[i].value_count, &combinations))
            return ksi_fail(KS_ERROR_LIMIT, "the parameters of %s have more than 2^64 combinations",
                            family->name);
    *space = calloc(1, sizeof **space);
    if (!*space)
        return ksi_out_of_memory();
    (*space)->refs = 1;
    (*space)->family = ksi_retain(family);
    return KS_OK;
}

static ks_status append(void *user, const ks_config *config)
{
    ks_space *space = user;
    if (space->count == KSI_MAX_SPACE)
        return ksi_fail(KS_ERROR_LIMIT,
                        "%s has more than %d legal configurations: add restrictions or drop values",
                        space->family->name, KSI_MAX_SPACE);
    KSI_TRY(KSI_RESERVE(space->codes, space->capacity, space->count + 1));
    space->codes[space->count++] = encode(config);
    return KS_OK;
}

/* Sorts the codes and drops repeats. Most enumerations come in order already. */
static void put_in_order(ks_space *space)
{
    size_t distinct = 1;
    while (distinct < space->count && space->codes[distinct - 1] < space->codes[distinct])
        distinct++;
    if (distinct >= space->count)
        return;
    qsort(space->codes, space->count, sizeof *space->codes, ksi_compare_codes);
    distinct = 1;
    for (size_t i = 1; i < space->count; i++)
        if (space->codes[i] != space->codes[distinct - 1])
            space->codes[distinct++] = space->codes[i];
    space->count = distinct;
}

static ks_status hand_over(ks_status status, ks_space *built, ks_space **space)
{
    *space = status == KS_OK ? built : NULL;
    if (status == KS_OK)
        put_in_order(built);
    else
        ks_space_release(built);
    return status;
}

ks_status ksi_space_from_configs(const ks_family *family, const ks_config *configs, size_t count,
                                 ks_space **space)
{
    ks_space *built;
    KSI_TRY(create_empty(family, &built));
    ks_status status = KS_OK;
    for (size_t i = 0; i < count && status == KS_OK; i++)
        status = append(built, &configs[i]);
    return hand_over(status, built, space);
}

ks_status ks_space_create(const ks_device *device, const ks_problem *problem, ks_space **space)
{
    KSI_REQUIRE_OUT(space);
    KSI_REQUIRE(device);
    KSI_REQUIRE(problem);
    ks_space *built;
    KSI_TRY(create_empty(problem->family, &built));
    return hand_over(ksi_enumerate(device, problem, append, built), built, space);
}

size_t ks_space_count(const ks_space *space)
{
    return space ? space->count : 0;
}

ks_status ks_space_config(const ks_space *space, size_t index, ks_config **config)
{
    KSI_REQUIRE_OUT(config);
    KSI_REQUIRE(space);
    if (index >= space->count)
        return ksi_fail(KS_ERROR_ARGUMENT, "index %zu is past the space's %zu configurations",
                        index, space->count);
    ks_config found = ksi_space_at(space, index);
    return ks_config_copy(&found, config);
}

ks_status ks_space_find(const ks_space *space, const ks_config *config, size_t *index)
{
    KSI_REQUIRE(space);
    KSI_REQUIRE(config);
    KSI_REQUIRE(index);
    *index = config->family == space->family ? ksi_space_find(space, config) : KSI_ABSENT;
    if (*index == KSI_ABSENT)
        return ksi_fail(KS_ERROR_NOT_FOUND, "the configuration is not in the space");
    return KS_OK;
}

void ks_space_release(ks_space *space)
{
    if (!space || !ksi_unref(&space->refs))
        return;
    ks_family_release(space->family);
    free(space->codes);
    free(space);
}
