/* A family made from a description. family.c puts it together from the files named below. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "expression/expression.h"
#include "families/custom/description.h"
#include "families/custom/source_hash.h"
#include "model/family.h"

enum { KSI_MAX_METRIC_SIGNALS = 64 };

/* Where expressions find their variables. The parameters come first. */
enum {
    KSI_SLOT_SIZES = KSI_MAX_PARAMETERS,
    KSI_SLOT_SIZE_LIST = KSI_SLOT_SIZES + KSI_MAX_SIZES,
    KSI_SLOT_DTYPE,
    KSI_SLOT_INDEX,   /* for an array's elements alone */
    KSI_SLOT_SIGNALS, /* for metrics alone */
};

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
    ksi_expression *count, *value, *expected_value;
    bool value_reads_index;
    const void *data, *expected;
    int64_t data_count, expected_count;
    void *generated; /* a constant's data, if none was given */
    ksi_field *fields;
    size_t field_count, struct_bytes;
} ksi_custom_argument;

/* A macro that leaves out the code that records the kernel's signature. That code takes the size of
 * what each argument points to, which is an error for a template that cannot be instantiated. */
#define KSI_NO_SIGNATURE "KS_NO_SIGNATURE"

/* A source, made ready for the compiler. */
typedef struct ksi_program {
    char *text;
    uint64_t text_hash;
    const char *entry;
    uint64_t header_set; /* the stand-ins for standard headers that no file of the user's hides */
} ksi_program;

/* What the generator gave for one problem and configuration. */
typedef struct ksi_generated {
    ks_problem problem;
    ks_config config;
    ks_kernel_instance instance; /* its source is not kept */
    ksi_program program;
    uint64_t source_hash; /* 0 if it has the description's source */
    char entry[];
} ksi_generated;

/* The only part of a family that changes once it is made. */
typedef struct ksi_custom_memory {
    atomic_bool warned_of_default;
    _Atomic uint64_t warned_metrics, warned_arguments; /* a bit for each */
    pthread_mutex_t lock;
    void *generated; /* a tsearch() tree */
} ksi_custom_memory;

typedef struct ksi_custom_family {
    ks_family family;
    json_t *json; /* the description's; it holds the strings that the rest points to */
    ksi_callbacks callbacks;
    ksi_custom_memory *memory;

    ks_parameter parameters[KSI_MAX_PARAMETERS];
    ksi_datum value_lists[KSI_MAX_PARAMETERS]; /* each parameter's values, for expressions */
    ks_config default_config;
    ksi_parameter_set stated_defaults;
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
    ksi_program program;
    ksi_geometry geometry;
    ksi_custom_argument arguments[KSI_MAX_ARGUMENTS];
    size_t described_argument_count; /* constants included */
    ksi_constant constants[KSI_MAX_ARGUMENTS];
    size_t constant_count;
    uint64_t constants_hash;
    ksi_reference reference;
    ksi_reference_rule reference_rule;
} ksi_custom_family;

static inline const ksi_custom_family *ksi_custom(const ks_family *family)
{
    return (const ksi_custom_family *)family;
}

/* True only the first time that it is asked about that bit. */
static inline bool ksi_is_first_warning(_Atomic uint64_t *warned, size_t bit)
{
    return !(atomic_fetch_or(warned, UINT64_C(1) << bit) >> bit & 1);
}

/* variables.c */

/* -1 if there is no such variable. */
int ksi_custom_find_slot(const ksi_custom_family *custom, const char *name);

/* Adds the parameters that it names to *uses, which may be NULL. No text gives no expression. */
ks_status ksi_custom_compile(const ksi_custom_family *custom, const char *text,
                             ksi_parameter_set *uses, ksi_expression **expression);

/* For an array's elements: `i` is their index, unless a parameter or a size has that name. */
ks_status ksi_custom_compile_element(const ksi_custom_family *custom, const char *text,
                                     bool *reads_index, ksi_expression **expression);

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

/* geometry.c */
ks_status ksi_custom_read_geometry(ksi_custom_family *custom);
uint64_t ksi_custom_hash_geometry(const ksi_custom_family *custom, uint64_t hash);

/* Sets the instance's block, grid and shared memory. */
ks_status ksi_custom_evaluate_geometry(const ksi_custom_family *custom, const ksi_datum *variables,
                                       ks_kernel_instance *instance);

/* Gives NULL, or why the device cannot launch it. */
const char *ksi_fit_geometry(const ks_device *, const ks_kernel_instance *instance, ksi_step *step);

/* Both of those, with the second's result in *obstacle. */
ks_status ksi_custom_place(const ksi_custom_family *custom, const ks_device *device,
                           const ksi_datum *variables, ksi_step *step, const char **obstacle);

/* program.c */
ksi_source_text ksi_custom_source_text(const ksi_custom_family *custom);

/* Sets the text and the headers of a program that has its entry. `stamp` is that of `code`. */
ks_status ksi_write_program(const ks_family *family, const char *code,
                            const ksi_source_stamp *stamp, ksi_program *program);
void ksi_custom_explain_compile_error(const ks_family *family);

/* An option's macro would be expanded in NVRTC's own header too, which then breaks on a parameter
 * called `mode` or `length`. So the options define longer names, and the program's first lines
 * define the parameters' macros from those. */
#define KSI_PARAMETER_PREFIX "KS_PARAMETER_"

/* generator.c */

/* Calls the generator. The instance's strings are the generator's. */
ks_status ksi_custom_call_generator(const ks_problem *, const ks_config *, ks_kernel_instance *);

/* Calls it only the first time. The answer lives as long as the family. */
ks_status ksi_custom_generate(const ks_problem *, const ks_config *, const ksi_generated **);
void ksi_custom_forget_generated(ksi_custom_memory *memory);

/* kernel.c */
ks_status ksi_custom_read_kernel(ksi_custom_family *custom);
ks_status ksi_custom_build(const ks_device *, const ks_problem *, const ks_config *, ksi_build *);
ks_status ksi_custom_launch(const ks_device *, const ks_problem *, const ks_config *,
                            const void *operands, ksi_launch *);

/* signature.c */
ks_status ksi_custom_check_signature(const ks_family *family, const void *cubin, size_t size);

/* arguments.c */
ks_status ksi_custom_read_arguments(ksi_custom_family *custom);

/* Describes the test's buffers, apart from their tolerances. */
ks_status ksi_custom_describe_buffers(const ks_problem *, ksi_test *);
ks_status ksi_custom_test_launch(const ks_device *, const ks_problem *, const ks_config *,
                                 void *const *buffers, ksi_launch *);

/* check.c */
ks_status ksi_custom_read_check(ksi_custom_family *custom);
ks_status ksi_custom_test(const ks_problem *, ksi_test *);

/* The description of the reference kernel, as a family of its own. NULL if out of memory. */
json_t *ksi_custom_describe_reference(const ksi_custom_family *custom);
