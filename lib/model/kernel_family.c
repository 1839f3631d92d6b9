/* Merges the parameters, hints and source hashes of a family's kernels. This runs once. */
#include "model/kernel_family.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/embedded.h"
#include "base/hash.h"

/* Only a mistake in the library's own tables fails this, and then every test of the family does. */
static void require(bool tables_are_right)
{
    if (!tables_are_right)
        __builtin_trap();
}

static int field_value(const ksi_kernel_parameter *declared, size_t index)
{
    return declared->integers ? declared->integers[index] : (int)index;
}

static ks_value public_value(const ksi_kernel_parameter *declared, size_t index)
{
    if (declared->type == KS_VALUE_STRING)
        return (ks_value)KSI_STRING(declared->words[index]);
    return (ks_value){.type = declared->type, .integer = field_value(declared, index)};
}

static int compare_integers(const void *a, const void *b)
{
    int64_t x = ((const ks_value *)a)->integer, y = ((const ks_value *)b)->integer;
    return (x > y) - (x < y);
}

static const ksi_kernel_parameter *find_declared(const ksi_kernel_spec *kernel, const char *name)
{
    for (const ksi_kernel_parameter *declared = kernel->parameters; declared->name; declared++)
        if (strcmp(declared->name, name) == 0)
            return declared;
    return NULL;
}

/* Its values follow the previous parameter's. */
static ks_parameter *begin_parameter(ksi_kernel_family *made, const char *name)
{
    size_t count = made->family.parameter_count++;
    require(count < KSI_MAX_FLAT_PARAMETERS);
    ks_parameter *added = &made->parameters[count];
    *added =
        (ks_parameter){name, count ? added[-1].values + added[-1].value_count : made->values, 0};
    return added;
}

static void add_value(ksi_kernel_family *made, ks_parameter *parameter, ks_value value)
{
    if (ksi_parameter_find_value(parameter, &value) >= 0)
        return;
    size_t place = (size_t)(parameter->values - made->values) + parameter->value_count++;
    require(place < KSI_MAX_ALL_VALUES && parameter->value_count <= KSI_MAX_FLAT_VALUES);
    made->values[place] = value;
}

static void add_kernel_parameter(ksi_kernel_family *made)
{
    ks_parameter *parameter = begin_parameter(made, "kernel");
    for (size_t i = 0; i < made->family.kernel_count; i++) {
        add_value(made, parameter, (ks_value)KSI_STRING(made->members[i].spec->name));
        made->members[i].defaults.index[0] = (uint16_t)i;
        made->members[i].accepted[0] = UINT64_C(1) << i;
        made->members[i].has[0] = true;
    }
}

static void bind(ksi_family_kernel *member, const ksi_kernel_parameter *declared, size_t index)
{
    const ks_parameter *parameter = &member->defaults.family->parameters[index];
    ksi_binding *binding = &member->bindings[declared - member->spec->parameters];
    binding->parameter = (uint8_t)index;
    binding->offset = (uint8_t)declared->offset;
    binding->is_bool = declared->size == sizeof(bool);
    require(binding->is_bool || declared->size == sizeof(int));
    member->binding_count++;

    for (size_t i = 0; i < declared->value_count; i++) {
        ks_value value = public_value(declared, i);
        int place = ksi_parameter_find_value(parameter, &value);
        require(place >= 0);
        binding->field_value[place] = field_value(declared, i);
        member->accepted[index] |= UINT64_C(1) << place;
        if (field_value(declared, i) == declared->default_value) {
            member->defaults.index[index] = (uint16_t)place;
            member->has[index] = true;
        }
    }
    require(member->has[index]); /* the default is one of its values */
    snprintf(member->refusals[index], sizeof *member->refusals,
             "the %s kernel does not take that value of %s", member->spec->name, declared->name);
}

/* `first` is the first kernel that has a parameter of that name. */
static void add_parameter(ksi_kernel_family *made, ksi_family_kernel *first, const char *name)
{
    size_t index = made->family.parameter_count;
    ksi_family_kernel *end = made->members + made->family.kernel_count;
    ks_parameter *parameter = begin_parameter(made, name);
    for (const ksi_family_kernel *member = first; member < end; member++) {
        const ksi_kernel_parameter *declared = find_declared(member->spec, name);
        for (size_t i = 0; declared && i < declared->value_count; i++)
            add_value(made, parameter, public_value(declared, i));
    }
    if (parameter->values[0].type == KS_VALUE_INTEGER)
        qsort((ks_value *)parameter->values, parameter->value_count, sizeof(ks_value),
              compare_integers);

    for (ksi_family_kernel *member = first; member < end; member++)
        if (find_declared(member->spec, name))
            bind(member, find_declared(member->spec, name), index);
    for (ksi_family_kernel *member = made->members; member < end; member++) {
        if (member->has[index])
            continue;
        member->defaults.index[index] = first->defaults.index[index];
        member->accepted[index] = UINT64_C(1) << first->defaults.index[index];
        snprintf(member->refusals[index], sizeof *member->refusals,
                 "the %s kernel has no %s: leave it at its default", member->spec->name, name);
    }
}

static void add_hint(ksi_kernel_family *made, const ksi_kernel_hint *given)
{
    int parameter = ksi_family_find_parameter(&made->family, given->parameter);
    require(parameter >= 0 && made->family.hint_count < KSI_MAX_HINTS);
    const ksi_hint hint = {given->bottleneck, (unsigned)parameter, given->direction};
    for (size_t i = 0; i < made->family.hint_count; i++)
        if (memcmp(&made->hints[i], &hint, sizeof hint) == 0)
            return;
    made->hints[made->family.hint_count++] = hint;
}

/* As release 1.0 did, whose records and logs carry the hash of the whole family. */
static void hash_sources(ksi_kernel_family *made)
{
    uint64_t together = 0;
    for (size_t i = 0; i < made->family.kernel_count; i++) {
        ksi_family_kernel *member = &made->members[i];
        member->source_hash = member->spec->source ? ksi_embedded(member->spec->source)->hash : 0;
        together = ksi_mix(together + member->source_hash);
        made->family.source_hash = member->family_hash = i == 0 ? member->source_hash : together;
    }
}

static void copy_traits(ksi_kernel_family *made)
{
    require(made->spec->trait_count <= KSI_MAX_TRAITS);
    for (size_t i = 0; i < made->spec->trait_count; i++) {
        ksi_trait *trait = &made->traits[i];
        *trait = made->spec->traits[i];
        if (!trait->dtypes)
            continue;
        trait->values = made->dtype_names[i];
        for (size_t j = 0; j < trait->value_count; j++)
            made->dtype_names[i][j] = trait->dtypes[j] ? ks_dtype_name(trait->dtypes[j]) : "same";
    }
}

void ksi_kernel_family_assemble(const ksi_family_spec *spec, ksi_kernel_family *made)
{
    ks_family *family = &made->family;
    *family = (ks_family){.ops = &made->ops,
                          .name = spec->name,
                          .parameters = made->parameters,
                          .sizes = spec->sizes,
                          .size_count = spec->size_count,
                          .traits = made->traits,
                          .trait_count = spec->trait_count,
                          .hints = made->hints};
    made->spec = spec;
    copy_traits(made);

    bool any_needs_workspace = false;
    for (size_t i = 0; i < KSI_MAX_KERNELS && spec->kernels[i]; i++) {
        require(spec->kernels[i]->settings_size <= KSI_SETTINGS_BYTES);
        made->members[i].spec = spec->kernels[i];
        made->members[i].defaults.family = family;
        any_needs_workspace |= spec->kernels[i]->workspace_bytes != NULL;
        family->kernel_count++;
    }
    made->ops = spec->ops;
    ksi_kernel_ops_fill(&made->ops, any_needs_workspace);
    hash_sources(made);

    if (family->kernel_count > 1)
        add_kernel_parameter(made);
    for (size_t i = 0; i < family->kernel_count; i++) {
        const ksi_kernel_spec *kernel = spec->kernels[i];
        for (const ksi_kernel_parameter *declared = kernel->parameters; declared->name; declared++)
            if (ksi_family_find_parameter(family, declared->name) < 0)
                add_parameter(made, &made->members[i], declared->name);
        for (const ksi_kernel_hint *hint = kernel->hints; hint && hint->parameter; hint++)
            add_hint(made, hint);
    }
    for (const char *const *name = spec->always_in_id; name && *name; name++) {
        int parameter = ksi_family_find_parameter(family, *name);
        require(parameter >= 0); /* or configurations of 1.0 would no longer parse */
        made->always_in_id[parameter] = true;
    }
}
