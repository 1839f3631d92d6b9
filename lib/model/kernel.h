/* What a kernel of a built-in family says about itself. docs/contributing.md shows how to add one.
 *
 * A kernel never sees a ks_problem or a ks_config. Its functions take the problem as its family's
 * struct, the *shape*, and its parameters' values as a struct of its own, the *settings*. They are
 * pure, and safe from any thread. */
#pragma once

#include <kernelselect/device.h>
#include <kernelselect/trial.h>

#include "model/correction.h"
#include "model/launch.h"

enum { KSI_SHAPE_BYTES = 192, KSI_SETTINGS_BYTES = 96 };

/* Such as {KSI_FIELD(hopper_tiling, stages), KSI_INTEGERS(2, 3, 4), .default_value = 4}.
 *
 * Kernels that use the same name share one parameter of the family, which has all their values.
 * Stored configurations that leave the parameter out take its default, so the default must do what
 * the kernel did before it had the parameter, and must never change. */
typedef struct ksi_kernel_parameter {
    const char *name;
    size_t offset, size; /* of its field in the settings: an int, an enum or a bool */
    ks_value_type type;
    int default_value;
    const int *integers;
    const char *const *words; /* the field holds a word's index */
    size_t value_count;
} ksi_kernel_parameter;

#define KSI_FIELD(settings, field) #field, offsetof(settings, field), sizeof((settings *)0)->field
#define KSI_INTEGERS(...)                                                                          \
    .type = KS_VALUE_INTEGER, .integers = (const int[]){__VA_ARGS__},                              \
    .value_count = sizeof(int[]){__VA_ARGS__} / sizeof(int)
#define KSI_BOOLEANS .type = KS_VALUE_BOOLEAN, .value_count = 2
#define KSI_WORDS(...)                                                                             \
    .type = KS_VALUE_STRING, .words = (const char *const[]){__VA_ARGS__},                          \
    .value_count = sizeof(const char *[]){__VA_ARGS__} / sizeof(const char *)

/* Moving `parameter` up (1), down (-1) or either way (0) tends to relieve `bottleneck`. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order in which one says it
typedef struct ksi_kernel_hint {
    ks_bottleneck bottleneck;
    const char *parameter;
    int direction;
} ksi_kernel_hint;

typedef struct ksi_cost_model {
    double (*estimate_us)(const ks_device_info *, const void *shape, const void *settings);

    /* Optional: a struct of positive doubles, and the file under lib/ that initializes them, in
     * their order. Only the program of kernels/fitting writes to either. */
    void *constants;
    size_t constants_size;
    const char *constants_file;

    const ksi_correction *correction; /* optional */
} ksi_cost_model;

/* Applies the model's correction, if it has one, to the `estimate_us` of its formula. */
double ksi_correct_estimate(const ksi_cost_model *, const ks_device_info *, const void *shape,
                            const void *settings, double estimate_us);

static inline double ksi_corrected_estimate_us(const ksi_cost_model *model,
                                               const ks_device_info *device, const void *shape,
                                               const void *settings)
{
    return ksi_correct_estimate(model, device, shape, settings,
                                model->estimate_us(device, shape, settings));
}

/* Gathers a kernel's suggestions for one problem: see model/shortlist.h. */
typedef struct ksi_shortlist ksi_shortlist;

typedef struct ksi_kernel_spec {
    const char *name;   /* its value of the parameter `kernel` */
    const char *source; /* in kernels/, or NULL; records turn stale when its hash changes */
    const char *entry;  /* the main function there */

    /* It runs on any GPU, and is seldom the fastest where another kernel can run. */
    bool is_fallback;

    bool is_vendor_library; /* see model/vendor.h */

    const ksi_kernel_parameter *parameters; /* ends with {0} */
    const ksi_kernel_hint *hints;           /* optional; ends with {0} */
    size_t settings_size;

    /* The leading parameters that make its tile. A tile that is illegal with the other parameters
     * at their defaults must be illegal with any values of them, since enumeration skips it. */
    size_t tile_parameter_count;

    /* NULL if legal. The first is optional, and says whether the kernel applies at all. The second
     * is asked only if it does, and only about values that the kernel declares. */
    const char *(*why_not_problem)(const ks_device_info *, const void *shape);
    const char *(*why_illegal)(const ks_device_info *, const void *shape, const void *settings);

    /* Optional. What to run with no model; `settings` arrives with the parameters' defaults. */
    void (*default_settings)(const ks_device_info *, const void *shape, void *settings);

    /* Offers, within microseconds, the settings that its model is likely to prefer. */
    void (*suggest)(const ks_device_info *, const void *shape, ksi_shortlist *list);

    /* Only legal settings reach the rest. */
    const ksi_cost_model *model;

    /* Optional. The workspace holds anything when a launch starts. */
    size_t (*workspace_bytes)(const ks_device_info *, const void *shape, const void *settings);

    /* Adds options, and any further entries. `build` arrives with the source and the main entry. */
    void (*build)(const ks_device_info *, const void *shape, const void *settings, ksi_build *);

    /* Fills params, steps and maps; `launch` arrives with no steps and no maps. `operands` is the
     * family's struct of addresses, strides and scalars. Allocates nothing. */
    void (*launch)(const ks_device_info *, const void *shape, const void *settings,
                   const void *operands, void *workspace, ksi_launch *launch);
} ksi_kernel_spec;

/* Room for any family's shape, and for any kernel's settings. */
typedef struct ksi_shape {
    alignas(max_align_t) unsigned char bytes[KSI_SHAPE_BYTES];
} ksi_shape;

typedef struct ksi_settings {
    alignas(max_align_t) unsigned char bytes[KSI_SETTINGS_BYTES];
} ksi_settings;

/* Starts a build of a file of kernels/. */
void ksi_build_begin(ksi_build *build, const char *source, const char *entry);
