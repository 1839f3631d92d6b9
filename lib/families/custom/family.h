/* A family made from a description. */
#pragma once

#include "families/custom/description.h"
#include "families/custom/source_hash.h"
#include "expression/expression.h"
#include "model/family.h"

enum { KSI_MAX_METRICS = 32, KSI_MAX_METRIC_SIGNALS = 64, KSI_MAX_HINTS = 256 };

/* Where expressions find their variables. The parameters come first. */
enum {
    KSI_SLOT_SIZES = KSI_MAX_PARAMETERS,
    KSI_SLOT_SIZE_LIST = KSI_SLOT_SIZES + KSI_MAX_SIZES,
    KSI_SLOT_DTYPE,
    KSI_SLOT_SIGNALS, /* for metrics alone */
};

/* A bit for each parameter. */
typedef uint64_t ksi_parameter_set;

typedef struct ksi_restriction {
    ksi_expression *expression;
    ksi_parameter_set uses;
    char *reason;
} ksi_restriction;

typedef struct ksi_metric {
    const char *name;
    ksi_expression *expression;
    uint64_t signals; /* a bit for each of the family's metric_signals that it reads */
} ksi_metric;

/* Each expression may be NULL, for its default. */
typedef struct ksi_geometry {
    ksi_expression *block[3], *grid[3], *grid_divisor[3], *shared_bytes;
    ksi_parameter_set uses;
} ksi_geometry;

typedef struct ksi_custom_argument {
    const char *name;
    ks_argument_kind kind;
    ks_dtype dtype;
    ksi_expression *count, *value;
    const void *data, *expected;
    int64_t data_count, expected_count;
    void *generated; /* a constant's data, if none was given */
} ksi_custom_argument;

typedef struct ksi_custom_family {
    ks_family family;
    json_t *json; /* the description's; it holds the strings that the rest points to */
    ksi_callbacks callbacks;

    ks_parameter parameters[KSI_MAX_PARAMETERS];
    ksi_datum value_lists[KSI_MAX_PARAMETERS]; /* each parameter's values, for expressions */
    ks_config default_config;
    ksi_size sizes[KSI_MAX_SIZES];
    ksi_hint hints[KSI_MAX_HINTS];

    ksi_restriction *restrictions;
    size_t restriction_count;

    ksi_metric metrics[KSI_MAX_METRICS];
    size_t metric_count;
    char *metric_signals[KSI_MAX_METRIC_SIGNALS];
    size_t metric_signal_count;

    /* The rest is for a CUDA kernel. */
    const json_t *kernel; /* NULL without one */
    ksi_source_stamp source;
    char *program; /* the source, after the parameters' defines */
    ksi_geometry geometry;
    ksi_custom_argument arguments[KSI_MAX_ARGUMENTS];
    size_t described_argument_count; /* constants included */
    ksi_constant constants[KSI_MAX_ARGUMENTS];
    size_t constant_count;
    uint64_t constants_hash;
    ks_config reference; /* its family is NULL if the default is the reference */
} ksi_custom_family;

static inline const ksi_custom_family *ksi_custom(const ks_family *family)
{
    return (const ksi_custom_family *)family;
}

/* `json` is what the family's to_json gave in another process. */
ks_status ksi_custom_family_from_json(json_t *json, ks_family **family);

/* -1 if there is no such variable. */
int ksi_custom_find_slot(const ksi_custom_family *custom, const char *name);

/* Adds the parameters that it names to *uses, which may be NULL. No text gives no expression. */
ks_status ksi_custom_compile(const ksi_custom_family *custom, const char *text,
                             ksi_parameter_set *uses, ksi_expression **expression);

/* Without a configuration, each parameter stands for the list of its values. */
void ksi_custom_bind(const ks_problem *problem, const ks_config *config,
                     ksi_datum variables[KSI_SLOT_SIGNALS]);

/* The blob that `object` names under `key`, or NULL. */
const json_t *ksi_custom_blob(const ksi_custom_family *custom, const json_t *object,
                              const char *key);

/* legality.c */
const char *ksi_custom_why_illegal(const ks_device *, const ks_problem *, const ks_config *);
ks_status ksi_custom_enumerate(const ks_device *, const ks_problem *, ksi_visit_fn *, void *user);

/* metrics.c */
ks_status ksi_custom_read_metrics(ksi_custom_family *custom);
ks_status ksi_custom_derive(ks_trial *trial);

/* kernel.c */
ks_status ksi_custom_read_kernel(ksi_custom_family *custom);
ks_status ksi_custom_build(const ks_device *, const ks_problem *, const ks_config *, ksi_build *);
ks_status ksi_custom_launch(const ks_device *, const ks_problem *, const ks_config *,
                            const void *operands, ksi_launch *);

/* Evaluates the geometry. *obstacle is NULL, or why the device cannot launch it. */
ks_status ksi_custom_place(const ksi_custom_family *custom, const ks_device *device,
                           const ksi_datum *variables, ksi_step *step, const char **obstacle);

/* arguments.c */
ks_status ksi_custom_read_arguments(ksi_custom_family *custom);
ks_status ksi_custom_test(const ks_problem *, ksi_test *);
ks_status ksi_custom_test_launch(const ks_device *, const ks_problem *, const ks_config *,
                                 void *const *buffers, ksi_launch *);
