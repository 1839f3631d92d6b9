#include "model/recorded_family.h"

#include <stdlib.h>

#include "base/array.h"

const char *const ksi_bare_size_names[KSI_MAX_SIZES] = {"x", "y", "z", "w", "v", "u"};

enum { MAX_TRAIT_VALUES = 32 };

typedef struct recorded_family {
    ks_family family;
    json_t *source; /* holds every string that the rest points to */
    ks_parameter parameters[KSI_MAX_PARAMETERS];
    ksi_size sizes[KSI_MAX_SIZES];
    ksi_trait traits[KSI_MAX_TRAITS];
    const char *trait_values[KSI_MAX_TRAITS][MAX_TRAIT_VALUES];
    ks_config default_config;
    ksi_hint *hints;
    size_t hint_capacity;
} recorded_family;

static void destroy(ks_family *family)
{
    recorded_family *recorded = (recorded_family *)family;
    for (size_t i = 0; i < family->parameter_count; i++)
        free((void *)recorded->parameters[i].values);
    free(recorded->hints);
    json_decref(recorded->source);
    free(recorded);
}

static const ksi_family_ops ops = {.destroy = destroy};

static ks_status add_parameter(recorded_family *recorded, const char *name, const json_t *list)
{
    size_t count = json_array_size(list);
    if (count == 0)
        return ksi_fail(KS_ERROR_FORMAT, "the parameter %s needs a list of values", name);
    if (count > KSI_MAX_VALUES || recorded->family.parameter_count == KSI_MAX_PARAMETERS)
        return ksi_fail(KS_ERROR_LIMIT, "a family has at most %d parameters of %d values each",
                        KSI_MAX_PARAMETERS, KSI_MAX_VALUES);
    ks_value *values = calloc(count, sizeof *values);
    if (!values)
        return ksi_out_of_memory();
    recorded->parameters[recorded->family.parameter_count++] = (ks_parameter){name, values, count};
    for (size_t i = 0; i < count; i++)
        if (!ksi_value_from_json(json_array_get(list, i), &values[i]))
            return ksi_fail(KS_ERROR_FORMAT, "a value of %s is not a number, boolean or string",
                            name);
    return KS_OK;
}

static ks_status note_size(recorded_family *recorded, const char *name)
{
    size_t *count = &recorded->family.size_count;
    for (size_t i = 0; i < *count; i++)
        if (strcmp(recorded->sizes[i].name, name) == 0)
            return KS_OK;
    if (*count == KSI_MAX_SIZES)
        return ksi_fail(KS_ERROR_LIMIT, "a problem has at most %d sizes", KSI_MAX_SIZES);
    recorded->sizes[(*count)++] = (ksi_size){.name = name, .fallback = KSI_REQUIRED};
    return KS_OK;
}

static ks_status note_trait(recorded_family *recorded, const char *name, const char *value)
{
    size_t *count = &recorded->family.trait_count, index = 0;
    while (index < *count && strcmp(recorded->traits[index].name, name) != 0)
        index++;
    if (index == KSI_MAX_TRAITS)
        return ksi_fail(KS_ERROR_LIMIT, "a problem has at most %d traits", KSI_MAX_TRAITS);

    /* A problem that leaves a trait out has a default that the data does not name. */
    const char **values = recorded->trait_values[index];
    ksi_trait *trait = &recorded->traits[index];
    if (index == *count) {
        values[0] = "default";
        *trait = (ksi_trait){name, values, .value_count = 1, .quiet = true, .distance = 4};
        ++*count;
    }
    for (size_t i = 0; i < trait->value_count; i++)
        if (strcmp(values[i], value) == 0)
            return KS_OK;
    if (trait->value_count == MAX_TRAIT_VALUES)
        return ksi_fail(KS_ERROR_LIMIT, "%s has more than %d values", name, MAX_TRAIT_VALUES);
    values[trait->value_count++] = value;
    return KS_OK;
}

static ks_status note_field(recorded_family *recorded, const char *name, const json_t *json)
{
    const char *value = json_string_value(json);
    if (!value)
        return note_size(recorded, name);
    bool is_noted = strcmp(name, "dtype") == 0 && ksi_dtype_parse(value) != KS_DTYPE_NONE;
    return is_noted ? KS_OK : note_trait(recorded, name, value);
}

static ks_status read_problems(recorded_family *recorded, json_t *problems)
{
    /* As with the description behind the data, a problem may have any type. */
    for (size_t dtype = KS_DTYPE_NONE + 1; dtype < KSI_DTYPE_COUNT; dtype++)
        KSI_TRY(note_trait(recorded, "dtype", ksi_dtype_names[dtype]));

    size_t index;
    const char *name;
    json_t *problem, *value;
    json_array_foreach (problems, index, problem) {
        json_object_foreach (problem, name, value) {
            KSI_TRY(note_field(recorded, name, value));
        }
    }
    /* A size that some problems leave out is a count of one there, like a batch. */
    json_array_foreach (problems, index, problem) {
        for (size_t i = 0; i < recorded->family.size_count; i++)
            if (!json_object_get(problem, recorded->sizes[i].name))
                recorded->sizes[i] = (ksi_size){recorded->sizes[i].name, 1, .quiet = true};
    }
    /* Kernel Launcher pads its sizes with ones, which nobody should have to type. */
    for (size_t i = 1; i < recorded->family.size_count; i++) {
        bool always_one = true;
        json_array_foreach (problems, index, problem) {
            always_one &= ksi_json_number_at(problem, recorded->sizes[i].name) == 1;
        }
        recorded->sizes[i].fallback = always_one ? 1 : recorded->sizes[i].fallback;
    }
    return KS_OK;
}

static ks_status fill(recorded_family *recorded, const char *name, const json_t *parameters,
                      const json_t *problems)
{
    json_t **source = &recorded->source;
    *source = json_object();
    ksi_json_put(source, "name", json_string(name));
    ksi_json_put(source, "parameters", parameters ? json_deep_copy(parameters) : json_object());
    ksi_json_put(source, "problems", json_deep_copy(problems));
    if (!*source)
        return ksi_out_of_memory();

    recorded->family.name = ksi_json_string_at(*source, "name");
    const char *parameter;
    json_t *values;
    json_object_foreach (json_object_get(*source, "parameters"), parameter, values) {
        KSI_TRY(add_parameter(recorded, parameter, values));
    }
    return read_problems(recorded, json_object_get(*source, "problems"));
}

ks_status ksi_recorded_family_create(const char *name, const json_t *parameters,
                                     const json_t *problems, ks_family **family)
{
    *family = NULL;
    recorded_family *recorded = calloc(1, sizeof *recorded);
    if (!recorded)
        return ksi_out_of_memory();
    recorded->family = (ks_family){.refs = 1,
                                   .ops = &ops,
                                   .parameters = recorded->parameters,
                                   .sizes = recorded->sizes,
                                   .traits = recorded->traits};
    ks_status status = fill(recorded, name, parameters, problems);
    if (status == KS_OK)
        *family = &recorded->family;
    else
        destroy(&recorded->family);
    return status;
}

static void default_config(const ks_device *device, const ks_problem *problem, ks_config *config)
{
    (void)device;
    *config = ((const recorded_family *)problem->family)->default_config;
}

void ksi_recorded_family_set_default(ks_family *family, const ks_config *config)
{
    static const ksi_family_ops with_default = {.default_config = default_config,
                                                .destroy = destroy};
    ((recorded_family *)family)->default_config = *config;
    family->ops = &with_default;
}

ks_status ksi_recorded_family_add_hint(ks_family *family, const ksi_hint *hint)
{
    recorded_family *recorded = (recorded_family *)family;
    KSI_TRY(KSI_RESERVE(recorded->hints, recorded->hint_capacity, family->hint_count + 1));
    recorded->hints[family->hint_count++] = *hint;
    family->hints = recorded->hints;
    return KS_OK;
}
