#include "families/builtin.h"

#include <stdlib.h>

static const ks_family *(*const families[])(void) = {
    ksi_gemm_family,
    ksi_layernorm_family,
    ksi_grouped_gemm_family,
    ksi_layernorm_backward_family,
};

const ks_family *ksi_builtin_family(size_t index)
{
    return index < KSI_COUNT(families) ? families[index]() : NULL;
}

const ks_family *ksi_builtin_named(const char *name)
{
    for (size_t i = 0; name && i < KSI_COUNT(families); i++)
        if (strcmp(families[i]()->name, name) == 0)
            return families[i]();
    return NULL;
}

static ks_status fail_unknown(const char *name)
{
    ksi_text names = {0};
    for (size_t i = 0; i < KSI_COUNT(families); i++) {
        const char *separator = i == 0 ? "" : i + 1 < KSI_COUNT(families) ? ", " : " or ";
        ksi_text_printf(&names, "%s%s", separator, families[i]()->name);
    }
    ksi_set_message("\"%s\" is not a built-in family; use %s", name,
                    names.failed ? "another" : names.data);
    free(names.data);
    return KS_ERROR_NOT_FOUND;
}

ks_status ks_family_builtin(const char *name, ks_family **family)
{
    KSI_REQUIRE_OUT(family);
    KSI_REQUIRE(name);
    const ks_family *found = ksi_builtin_named(name);
    if (!found)
        return fail_unknown(name);
    *family = ksi_retain(found);
    return KS_OK;
}
