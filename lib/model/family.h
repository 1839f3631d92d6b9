/* The interface that every family has. Built-in ones get it from their kernels: see kernel.h. */
#pragma once

#include <string.h>

#include <kernelselect/family.h>

#include "model/device.h"
#include "model/dtype.h"
#include "model/launch.h"
#include "model/value.h"

enum {
    KSI_MAX_PARAMETERS = 60,
    KSI_MAX_VALUES = UINT16_MAX, /* of one parameter */
    KSI_MAX_SIZES = 6,
    KSI_MAX_TRAITS = 16,
    KSI_REQUIRED = -1,
};

/* Problems and configurations are plain values inside the library, and borrow their family. Only
 * the copies handed to callers retain it. Unused elements are 0, so memcmp() compares them. */
struct ks_problem {
    const ks_family *family;
    int64_t size[KSI_MAX_SIZES];
    uint8_t trait[KSI_MAX_TRAITS]; /* indexes into each trait's values */
};

struct ks_config {
    const ks_family *family;
    uint16_t index[KSI_MAX_PARAMETERS]; /* into each parameter's values */
};

/* A bit for each parameter. */
typedef uint64_t ksi_parameter_set;

static inline bool ksi_parameter_is_in(ksi_parameter_set set, size_t parameter)
{
    return set >> parameter & 1;
}

typedef struct ksi_size {
    const char *name;
    int64_t fallback; /* or KSI_REQUIRED */
    bool quiet;       /* not written out while it has its fallback value */
} ksi_size;

/* A part of a problem that is not a size. Its first value is the default. */
typedef struct ksi_trait {
    const char *name;
    const char *const *values;
    size_t value_count;
    bool quiet; /* not written out while it has its default value */

    /* How far apart two problems are that differ in it, in doublings of a size. */
    double distance;

    /* In a ksi_family_spec, instead of `values`. KS_DTYPE_NONE is spelled "same". */
    const ks_dtype *dtypes;
} ksi_trait;

#define KSI_VALUES(array) .values = (array), .value_count = KSI_COUNT(array)
#define KSI_DTYPES(array) .dtypes = (array), .value_count = KSI_COUNT(array)

/* Moving `parameter` up (1), down (-1) or either way (0) tends to relieve `bottleneck`. */
typedef struct ksi_hint {
    ks_bottleneck bottleneck;
    unsigned parameter;
    int direction;
} ksi_hint;

/* Which launch gives the right answer, for KSI_REFERENCE_CONFIG. */
typedef struct ksi_reference_rule {
    ks_family *kernel; /* has the same parameters and arguments; NULL for the family itself */
    ks_config named;   /* its family is NULL if the default is meant */
} ksi_reference_rule;

typedef ks_status ksi_visit_fn(void *user, const ks_config *config);
typedef void ksi_suggestion_fn(void *user, const ks_config *config);

/* Pure functions, safe from any thread. Any may be NULL. Only legal configurations reach those
 * after why_illegal. */
typedef struct ksi_family_ops {
    /* Refuses what the family cannot compute, and sets traits that follow from the sizes. */
    ks_status (*settle_problem)(ks_problem *problem);

    /* Visits the legal configurations, faster than by trying every combination. */
    ks_status (*enumerate)(const ks_device *, const ks_problem *, ksi_visit_fn *, void *user);

    /* Names a few of them, in under a millisecond, among which estimate_us has its favourite or one
     * nearly as good. */
    void (*suggest)(const ks_device *, const ks_problem *, ksi_suggestion_fn *, void *user);

    /* `config` arrives with every first value. If the result is illegal, the first legal
     * configuration stands in. */
    void (*default_config)(const ks_device *, const ks_problem *, ks_config *config);

    /* NULL if legal. The reason lives as long as the family. */
    const char *(*why_illegal)(const ks_device *, const ks_problem *, const ks_config *);

    double (*estimate_us)(const ks_device *, const ks_problem *, const ks_config *);
    size_t (*workspace_bytes)(const ks_device *, const ks_problem *, const ks_config *);

    /* A CUDA kernel has the next four. */
    ks_status (*build)(const ks_device *, const ks_problem *, const ks_config *, ksi_build *);

    /* `operands` is the family's own: a built-in family's settled arguments, or the void ** of a
     * user's kernel. Allocates nothing. */
    ks_status (*launch)(const ks_device *, const ks_problem *, const ks_config *,
                        const void *operands, ksi_launch *);

    ks_status (*test)(const ks_problem *, ksi_test *);

    /* `buffers` has the device address of each of the test's buffers. They may all be NULL, when
     * only the geometry is wanted. */
    ks_status (*test_launch)(const ks_device *, const ks_problem *, const ks_config *,
                             void *const *buffers, ksi_launch *);

    /* For KSI_REFERENCE_KERNEL. In `buffers`, each output's address is that of its f32 twin. */
    ks_status (*reference)(const ks_problem *, void *const *buffers, ksi_build *, ksi_launch *);

    /* Holds the test's arguments against what the compiled kernel takes. */
    ks_status (*check_signature)(const ks_family *, const void *cubin, size_t size);

    /* May add advice to the message of a compile that has just failed. */
    void (*explain_compile_error)(const ks_family *);

    /* Adds derived metrics to a timed trial. */
    ks_status (*derive)(ks_trial *trial);

    /* What a worker process needs to make the same family. It leaves out the callbacks. */
    ks_status (*to_json)(const ks_family *, json_t **description);

    void (*destroy)(ks_family *family);
} ksi_family_ops;

/* A family with state of its own embeds this as its first member. */
struct ks_family {
    ksi_refs refs;
    const ksi_family_ops *ops;
    const char *name;
    uint64_t source_hash; /* 0 if unknown: its records are then never stale for their source */
    uint64_t test_hash;   /* of a user's arguments and check, on which logged trials depend; or 0 */

    const ks_parameter *parameters;
    size_t parameter_count;
    const ksi_size *sizes;
    size_t size_count;
    const ksi_trait *traits;
    size_t trait_count;
    const ksi_hint *hints;
    size_t hint_count;

    size_t kernel_count;   /* if not 0, this is the start of a ksi_kernel_family */
    size_t argument_count; /* of a user's kernel */
    const ksi_reference_rule *reference_rule; /* NULL unless its test needs one */
    ks_measure_fn *measure;                   /* of a host family */
    void *measure_user;

    /* The parameters that may change the right answer. A reference takes the candidate's values of
     * them, and equal launches share a verdict only if they agree in them. */
    ksi_parameter_set answer_depends_on;

    const char *objective; /* NULL for time */
    bool maximize;
};

/* The index of a parameter, or -1. */
int ksi_family_find_parameter(const ks_family *family, const char *name);

/* The index of a value among a parameter's, or -1. */
int ksi_parameter_find_value(const ks_parameter *parameter, const ks_value *value);
