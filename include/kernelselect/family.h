/* A family is a tunable kernel; a problem is what it is asked to compute; a configuration gives
 * each of its parameters a value. All three are immutable; share them freely. */
#ifndef KERNELSELECT_FAMILY_H
#define KERNELSELECT_FAMILY_H

#include "device.h"

KS_BEGIN_DECLS

typedef struct ks_family ks_family;
typedef struct ks_problem ks_problem;
typedef struct ks_config ks_config;

/* Owned by the library, which may append fields. */
typedef struct ks_parameter {
    const char *name;
    const ks_value *values;
    size_t value_count;
} ks_parameter;

/* Gives "gemm" or "layernorm" or, since 1.1, "grouped_gemm" or "layernorm_backward". The caller
 * releases it. For kernels of your own, see custom.h. */
KS_API ks_status ks_family_builtin(const char *name, ks_family **family);

/* The name under which its results are stored. The family owns it. */
KS_API const char *ks_family_name(const ks_family *family);

/* The number of parameters, of all its kernels together. */
KS_API size_t ks_family_parameter_count(const ks_family *family);

/* The parameter at `index`, which the family owns. */
KS_API const ks_parameter *ks_family_parameter(const ks_family *family, size_t index);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_family_release(ks_family *family);

/* Gives the problem that `text` spells, which the caller releases:
 * "m=4096,n=4096,k=4096,dtype=bf16", or bare sizes in the family's order, as in "512x512" or
 * "512x512,dtype=f32". NULL or "" gives the family's own default, if it has one. */
KS_API ks_status ks_problem_parse(const ks_family *family, const char *text, ks_problem **problem);

/* Gives a copy that the caller releases, as to keep a borrowed problem. */
KS_API ks_status ks_problem_copy(const ks_problem *problem, ks_problem **copy);

/* The problem's family, borrowed from it. */
KS_API const ks_family *ks_problem_family(const ks_problem *problem);

/* The size of that name, or -1 if the family has none. */
KS_API int64_t ks_problem_size(const ks_problem *problem, const char *name);

/* The value of a trait such as "dtype" or "layout", borrowed from the problem; NULL if the family
 * has none of that name. */
KS_API const char *ks_problem_trait(const ks_problem *problem, const char *name);

/* Gives the one spelling of the problem, which ks_problem_parse() reads back. Free the text with
 * ks_text_release(). */
KS_API ks_status ks_problem_text(const ks_problem *problem, char **text);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_problem_release(ks_problem *problem);

/* Gives what the family would run with no tuning and no model. The caller releases it. */
KS_API ks_status ks_config_default(const ks_device *device, const ks_problem *problem,
                                   ks_config **config);

/* Gives the configuration that `text` spells, such as "tile_m=128,tile_n=256". The caller releases
 * it. A parameter left out has its value in `base`. With no base, it has its default in a built-in
 * family, and must be named in yours. Naming another `kernel` than the base's drops the parameters
 * that this kernel lacks. Only declared values are accepted. A string may stand in quotes, as in
 * CSV. */
KS_API ks_status ks_config_parse(const ks_family *family, const char *text, const ks_config *base,
                                 ks_config **config);

/* Gives a copy that the caller releases, as to keep a borrowed configuration. */
KS_API ks_status ks_config_copy(const ks_config *config, ks_config **copy);

/* The configuration's family, borrowed from it. */
KS_API const ks_family *ks_config_family(const ks_config *config);

/* The value of that parameter, borrowed from the configuration; NULL if there is none. */
KS_API const ks_value *ks_config_value(const ks_config *config, const char *parameter);

/* Gives a hash of the names and values alone. It is the same in every process, after values are
 * added, and after a built-in family gains a parameter that this configuration leaves at its
 * default. */
KS_API uint64_t ks_config_id(const ks_config *config);

/* Gives the text that ks_config_parse() reads back, which may leave out other kernels' parameters.
 * Free the text with ks_text_release(). */
KS_API ks_status ks_config_text(const ks_config *config, char **text);

/* KS_OK if the configuration can serve the problem there; else KS_ERROR_ILLEGAL, and the reason. */
KS_API ks_status ks_config_check(const ks_config *config, const ks_device *device,
                                 const ks_problem *problem);

/* Gives up the caller's reference. It accepts NULL. */
KS_API void ks_config_release(ks_config *config);

KS_END_DECLS

#endif
