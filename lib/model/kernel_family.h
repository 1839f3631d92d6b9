/* A family made of kernels. Seen from outside it is like any other: it has one flat list of
 * parameters, which holds those of all its kernels, and `kernel` first if there are several. */
#pragma once

#include "model/family.h"
#include "model/kernel.h"

enum {
    KSI_MAX_KERNELS = 8,
    KSI_MAX_FLAT_PARAMETERS = 32,
    KSI_MAX_FLAT_VALUES = 64, /* of one parameter: a bit for each */
    KSI_MAX_ALL_VALUES = 256,
    KSI_MAX_HINTS = 64,
};

typedef struct ksi_family_spec {
    const char *name;
    const ksi_size *sizes;
    size_t size_count;
    const ksi_trait *traits;
    size_t trait_count;

    /* A new kernel goes last: the first is the one meant where a configuration names none, and a
     * parameter that a kernel lacks stays at the default of the first kernel that has it. */
    const ksi_kernel_spec *kernels[KSI_MAX_KERNELS];

    /* Unpacks a problem for the kernels. */
    void (*shape_of)(const ks_problem *, void *shape);

    /* settle_problem, launch, test, test_launch and reference. The kernels supply the others. */
    ksi_family_ops ops;

    /* The parameters that the family had in release 1.0, whose ks_config_id() counted them even at
     * their defaults. Ends with NULL; never add to it. */
    const char *const *always_in_id;
} ksi_family_spec;

/* Ties one of a kernel's parameters to the family's parameter of that name. */
typedef struct ksi_binding {
    uint8_t parameter, offset; /* in the family's list, and in the settings */
    bool is_bool;
    int field_value[KSI_MAX_FLAT_VALUES]; /* by the index of the family's value */
} ksi_binding;

/* A kernel, as a member of one family. */
typedef struct ksi_family_kernel {
    const ksi_kernel_spec *spec;
    uint64_t source_hash;
    uint64_t family_hash; /* what the family's would be if this were its last kernel */
    ks_config defaults;

    size_t binding_count;
    ksi_binding bindings[KSI_MAX_FLAT_PARAMETERS];

    /* By the family's parameter: the values that it accepts, and its reason to refuse others. */
    uint64_t accepted[KSI_MAX_FLAT_PARAMETERS];
    bool has[KSI_MAX_FLAT_PARAMETERS];
    char refusals[KSI_MAX_FLAT_PARAMETERS][96];
} ksi_family_kernel;

typedef struct ksi_kernel_family {
    ks_family family;
    const ksi_family_spec *spec;
    bool always_in_id[KSI_MAX_FLAT_PARAMETERS];
    ksi_family_kernel members[KSI_MAX_KERNELS];

    /* What `family` points to. */
    ksi_family_ops ops;
    ks_parameter parameters[KSI_MAX_FLAT_PARAMETERS];
    ks_value values[KSI_MAX_ALL_VALUES];
    ksi_hint hints[KSI_MAX_HINTS];
    ksi_trait traits[KSI_MAX_TRAITS];
    const char *dtype_names[KSI_MAX_TRAITS][KSI_DTYPE_COUNT];
} ksi_kernel_family;

/* `made` is static, and starts as zeros. */
void ksi_kernel_family_assemble(const ksi_family_spec *spec, ksi_kernel_family *made);

/* Only for a family whose kernel_count is not 0. */
static inline const ksi_kernel_family *ksi_kernel_family_of(const ks_family *family)
{
    return (const ksi_kernel_family *)family;
}

/* The kernel that a configuration names. NULL if its family is not made of kernels. */
static inline const ksi_family_kernel *ksi_kernel_of(const ks_config *config)
{
    size_t count = config->family->kernel_count;
    if (count == 0)
        return NULL;
    return &ksi_kernel_family_of(config->family)->members[count > 1 ? config->index[0] : 0];
}

/* Sets the operations that go to a configuration's kernel. */
void ksi_kernel_ops_fill(ksi_family_ops *ops, bool any_needs_workspace);

/* The configuration's values, as its kernel's struct. */
void ksi_kernel_settings(const ks_config *config, ksi_settings *settings);

/* For a family's launch and test_launch: has the configuration's kernel describe the launch. */
void ksi_kernel_describe_launch(const ks_device *, const void *shape, const ks_config *,
                                const void *operands, void *workspace, ksi_launch *);
