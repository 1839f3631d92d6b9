/* Families of your own: a CUDA kernel, or a host function that times a whole algorithm.
 *
 * Fill a description, from a file, call by call or both, then make a family of it. One thread at a
 * time may use a description. Expressions are written as in Python, over the parameters and the
 * problem's sizes. Callbacks run on the calling thread. They must outlive the family and whatever
 * keeps it alive, as does a context that has loaded its kernel. */
#ifndef KERNELSELECT_CUSTOM_H
#define KERNELSELECT_CUSTOM_H

#include "trial.h"

KS_BEGIN_DECLS

typedef struct ks_description ks_description;

/* Gives an empty description of the family `name`, under which its results are stored. The caller
 * releases it. */
KS_API ks_status ks_description_create(const char *name, ks_description **description);

/* Gives the description in a JSON file, ours or T1, which the caller releases. Paths in it are
 * relative to the file. */
KS_API ks_status ks_description_load(const char *path, ks_description **description);

/* Adds a size to the family's problems. A default of 0 means that each problem must give it. */
KS_API ks_status ks_description_add_size(ks_description *description, const char *name,
                                         int64_t default_value);

/* Adds a parameter with a copy of its `values`. A kernel gets it as a macro. `default_value` may be
 * NULL, for the first value. */
KS_API ks_status ks_description_add_parameter(ks_description *description, const char *name,
                                              const ks_value *values, size_t value_count,
                                              const ks_value *default_value);

/* Adds a restriction. Only configurations for which every restriction is true are legal. One that
 * divides by zero is false. */
KS_API ks_status ks_description_add_restriction(ks_description *description,
                                                const char *expression);

typedef bool ks_restriction_fn(void *user, const ks_problem *problem, const ks_config *config);

/* Sets the one restriction that is a function: `is_legal` is called with `user` for each
 * configuration. */
KS_API ks_status ks_description_set_restriction_callback(ks_description *description,
                                                         ks_restriction_fn *is_legal, void *user);

/* Adds a signal that is derived from others, as in "2 * n**3 / time_us / 1e3". */
KS_API ks_status ks_description_add_metric(ks_description *description, const char *name,
                                           const char *expression);

/* Tunes for `signal`, such as a metric, instead of time. */
KS_API ks_status ks_description_set_objective(ks_description *description, const char *signal,
                                              bool maximize);

/* Says that raising (`direction` 1) or lowering (-1) a parameter tends to relieve a bottleneck; 0
 * says only that it bears on it. ks_trial_advice() quotes this hint where a run's profiles tell
 * nothing. */
KS_API ks_status ks_description_add_hint(ks_description *description, ks_bottleneck bottleneck,
                                         const char *parameter, int32_t direction);

typedef struct ks_kernel_options {
    size_t struct_size;
    const char *source; /* exactly one of these two */
    const char *source_path;
    const char *entry; /* default: the family's name; may be a template, as in "scale<float>" */

    /* Since 1.1, "{name}" in an option stands for the value of that parameter, as in
     * "--maxrregcount={registers}". An option that comes out empty is left out. */
    const char *const *compiler_options;
    size_t compiler_option_count;
    const char *const *include_dirs;
    size_t include_dir_count;

    /* Expressions. Default: the parameters block_size_x, _y and _z where they exist, else 1. */
    const char *block[3];

    /* Expressions. Default: the problem's size on that axis over grid_divisor, rounded up, and
     * the default divisor is the block's side. Once any axis has a grid, those with neither a grid
     * nor a divisor are 1. */
    const char *grid[3];
    const char *grid_divisor[3];

    const char *shared_bytes; /* an expression for the dynamic shared memory */
} ks_kernel_options;
#define KS_KERNEL_OPTIONS_INIT KS_SIZED(ks_kernel_options)

/* Makes the family a CUDA kernel. The options are copied. */
KS_API ks_status ks_description_set_kernel(ks_description *description,
                                           const ks_kernel_options *options);

/* One configuration's kernel. Owned by the library, which may append fields. Since 1.1. */
typedef struct ks_kernel_instance {
    const char *source; /* NULL for the description's; any other gets the parameters' macros too */
    const char *entry;
    int64_t block[3], grid[3], shared_bytes;
} ks_kernel_instance;

/* `instance` arrives as the description has it; change what differs. Its strings are copied, and
 * must last until this thread calls again. Any status but KS_OK fails that configuration. */
typedef ks_status ks_generate_fn(void *user, const ks_problem *problem, const ks_config *config,
                                 ks_kernel_instance *instance);

/* For a kernel whose code or geometry a program works out. `generate` is called when a
 * configuration is first compiled or launched for a problem, on whichever thread does that, and the
 * family keeps the answer. Which configurations are legal follows from the description alone.
 * Change `version` (may be NULL) when the generated code changes, to mark old results as stale.
 * Since 1.1. */
KS_API ks_status ks_description_set_generator(ks_description *description, ks_generate_fn *generate,
                                              void *user, const char *version);

typedef enum ks_argument_kind {
    KS_ARGUMENT_INPUT = 0,
    KS_ARGUMENT_OUTPUT = 1, /* garbage before each check, unless it has a `value` or `data` */
    KS_ARGUMENT_INOUT = 2,  /* restored before each check */
    KS_ARGUMENT_SCALAR = 3,
    KS_ARGUMENT_CONSTANT = 4 /* fills the __constant__ variable `name`; not a kernel argument */
} ks_argument_kind;

/* Describes the data that tuning runs on, which is the library's own copy. It is the same for
 * every configuration, so in its expressions a parameter stands for its list of values. Since 1.1,
 * an array's `value` may read `i`, the element's index, and the `data` of a scalar may have several
 * elements, for a struct that is passed by value. */
typedef struct ks_argument {
    size_t struct_size;
    const char *name;
    ks_argument_kind kind;
    ks_dtype dtype;
    const char *count; /* an expression for the number of elements; default: data_count */
    const char *value; /* an expression for a scalar, or for every element; default: random */
    const void *data;  /* instead of `value`: the elements, in host memory */
    size_t data_count;
    const void *expected; /* the right answer, in host memory */
    size_t expected_count;

    /* Since 1.1. Instead of `expected`: an expression for each element, which may read `i`. */
    const char *expected_value;

    /* Since 1.1. For an array of structs, described as bytes of KS_U8: the members' types in order,
     * with "pad" for each byte of padding, as in "f32,f32,u16,pad,pad". Each member is checked as
     * its own type, and the padding is not. */
    const char *fields;
} ks_argument;
#define KS_ARGUMENT_INIT KS_SIZED(ks_argument)

/* Adds a copy of `argument`, with its data. Call it in the order in which the kernel takes them. */
KS_API ks_status ks_description_add_argument(ks_description *description,
                                             const ks_argument *argument);

/* Gives the name of the argument at `index`, which the description owns, or NULL past the last. It
 * sets `kind` and `dtype`, unless they are NULL. Constants count as arguments. Since 1.1. */
KS_API const char *ks_description_argument(const ks_description *description, size_t index,
                                           ks_argument_kind *kind, ks_dtype *dtype);

/* Gets a host copy of each argument, by its index, as it was before and after the launch. */
typedef bool ks_verify_fn(void *user, const ks_problem *problem, const ks_config *config,
                          const void *const *before, const void *const *after);

/* Outputs are checked by `verify`, else against their expected data, else against what the
 * reference writes: |output - right| <= absolute + relative * |right|. The reference is `kernel`,
 * or else the family's own, in the reference configuration. */
typedef struct ks_check_options {
    size_t struct_size;
    double absolute; /* if both are 0, they follow from the type and scale of the right answer */
    double relative;
    const char *reference; /* as for ks_config_parse(); default: the default configuration */
    ks_verify_fn *verify;
    void *user;

    /* Since 1.1. Another kernel that takes the same arguments. If it has no source, it shares that
     * of the family's kernel, with its options and include directories. */
    const ks_kernel_options *kernel;

    /* Since 1.1. Parameters that change the right answer, separated by commas. The reference runs
     * with each candidate's values of them. */
    const char *depends_on;

    /* Since 1.1. Compare nothing. A write outside the arrays still fails a candidate. */
    bool waived;
} ks_check_options;
#define KS_CHECK_OPTIONS_INIT KS_SIZED(ks_check_options)

/* Says how candidates are checked. The options are copied. */
KS_API ks_status ks_description_set_check(ks_description *description,
                                          const ks_check_options *options);

/* Runs the trial's configuration on its problem once, checks it, and sets *time_us. A time that is
 * not positive and finite fails the candidate. */
typedef ks_outcome ks_measure_fn(void *user, ks_trial *trial, double *time_us);

/* Makes the family a host function instead of a kernel: `measure` is called with `user` for each
 * sample. Change `version` when the code changes, to mark old results as stale. */
KS_API ks_status ks_description_set_host_function(ks_description *description,
                                                  ks_measure_fn *measure, void *user,
                                                  const char *version);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_description_release(ks_description *description);

/* Gives the family that `description` describes. The caller releases it, and may release the
 * description first. With neither a kernel nor a host function, the family still has a space, and
 * can be tuned with ks_run_ask() and ks_run_tell(). Its problems may carry a dtype, which keeps
 * results apart. */
KS_API ks_status ks_family_create(const ks_description *description, ks_family **family);

KS_END_DECLS

#endif
