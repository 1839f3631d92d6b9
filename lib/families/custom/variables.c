/* The names that a description's expressions may use, and their values. */
#include "families/custom/family.h"

int ksi_custom_find_slot(const ksi_custom_family *custom, const char *name)
{
    int parameter = ksi_family_find_parameter(&custom->family, name);
    if (parameter >= 0)
        return parameter;
    for (size_t i = 0; i < custom->family.size_count; i++)
        if (strcmp(custom->sizes[i].name, name) == 0)
            return KSI_SLOT_SIZES + (int)i;
    if (strcmp(name, "problem_size") == 0 || strcmp(name, "ProblemSize") == 0)
        return KSI_SLOT_SIZE_LIST;
    return strcmp(name, "dtype") == 0 ? KSI_SLOT_DTYPE : -1;
}

typedef struct scope {
    const ksi_custom_family *custom;
    ksi_parameter_set *uses;
    bool *reads_index; /* NULL where there is no index */
} scope;

static int resolve(void *user, const char *name)
{
    scope *names = user;
    int slot = ksi_custom_find_slot(names->custom, name);
    if (slot >= 0 && slot < KSI_MAX_PARAMETERS && names->uses)
        *names->uses |= UINT64_C(1) << slot;
    if (slot >= 0 || !names->reads_index || strcmp(name, "i") != 0)
        return slot;
    *names->reads_index = true;
    return KSI_SLOT_INDEX;
}

ks_status ksi_custom_compile(const ksi_custom_family *custom, const char *text,
                             ksi_parameter_set *uses, ksi_expression **expression)
{
    *expression = NULL;
    scope names = {custom, .uses = uses};
    return text ? ksi_expression_compile(text, resolve, &names, expression) : KS_OK;
}

ks_status ksi_custom_compile_element(const ksi_custom_family *custom, const char *text,
                                     bool *reads_index, ksi_expression **expression)
{
    *expression = NULL;
    scope names = {custom, .reads_index = reads_index};
    return text ? ksi_expression_compile(text, resolve, &names, expression) : KS_OK;
}

void ksi_custom_bind(const ks_problem *problem, const ks_config *config,
                     ksi_datum variables[KSI_SLOT_SIGNALS])
{
    const ks_family *family = problem->family;
    const ksi_datum *lists = ksi_custom(family)->value_lists;
    for (size_t i = 0; i < family->parameter_count; i++)
        variables[i] = config ? lists[i].items[config->index[i]] : lists[i];
    for (size_t i = 0; i < family->size_count; i++)
        variables[KSI_SLOT_SIZES + i] = (ksi_datum){KSI_DATUM_INTEGER, .integer = problem->size[i]};
    variables[KSI_SLOT_SIZE_LIST] =
        (ksi_datum){KSI_DATUM_LIST, family->size_count, .items = &variables[KSI_SLOT_SIZES]};
    variables[KSI_SLOT_DTYPE] =
        ksi_datum_of(&(ks_value)KSI_STRING(ksi_dtype_names[problem->trait[0]]));
}

const json_t *ksi_custom_blob(const ksi_custom_family *custom, const json_t *object,
                              const char *key)
{
    const json_t *index = json_object_get(object, key);
    return index ? json_array_get(json_object_get(custom->json, "blobs"), json_integer_value(index))
                 : NULL;
}
