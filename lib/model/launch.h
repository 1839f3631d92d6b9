/* What a family says about compiling, launching and checking a configuration. These are plain
 * data: lib/cuda and lib/signals carry them out. */
#pragma once

#include <stdalign.h>

#include <kernelselect/custom.h>

#include "base/text.h"

enum {
    KSI_MAX_STEPS = 4, /* kernels in one launch: the main one, and any before and after it */
    KSI_MAX_TENSOR_MAPS = 6,
    KSI_PARAMS_BYTES = 1536,
    KSI_MAX_ARGUMENTS = 64,
};

/* Data for a __constant__ variable, copied when the kernel is loaded. */
typedef struct ksi_constant {
    const char *name;
    const void *data;
    size_t size;
    bool is_optional; /* the kernel need not have the variable */
} ksi_constant;

/* A header that the compiler gets from memory. */
typedef struct ksi_memory_header {
    const char *name, *text;
} ksi_memory_header;

/* Starts as {0}; free options.data afterwards. The rest is borrowed from the family. Builds with
 * the same source_hash and options give the same binary for a capability. */
typedef struct ksi_build {
    const char *name;     /* for the compiler's messages */
    const char *source;   /* may include the files of kernels/ by name */
    uint64_t source_hash; /* covers what it includes too */
    ksi_text options;     /* for NVRTC, each ended by a newline */

    /* NULL, or a static option that is added for a second try if the source has an error. */
    const char *fallback_option;

    /* extern "C" names, or C++ name expressions. The main kernel is first; the rest may be NULL. */
    const char *entries[KSI_MAX_STEPS];

    const ksi_memory_header *headers; /* a static table, */
    uint64_t header_set;              /* and a bit for each of those that it may include */

    const ksi_constant *constants;
    size_t constant_count;
    bool architecture_specific; /* sm_90a rather than sm_90 */

    /* Nothing is compiled, and the launch has no steps: its params are a ksi_matmul. */
    bool is_cublaslt;
} ksi_build;

static inline void ksi_build_define(ksi_build *build, const char *name, int64_t value)
{
    ksi_text_printf(&build->options, "-D%s=%lld\n", name, (long long)value);
}

/* A tiled TMA descriptor, innermost dimension first, that reads zeros outside. It is compared with
 * cached ones in every launch, so it is small and has no padding. */
typedef struct ksi_tensor_map {
    const void *base;
    uint64_t stride_bytes[3];
    uint32_t extent[4]; /* the last is 0 in a three-dimensional map */
    uint16_t box[4];
    uint16_t params_offset;  /* where its 128 bytes go */
    uint16_t l2_fetch_bytes; /* 0, 64, 128 or 256 */
    uint16_t swizzle_bytes;  /* 0, 32, 64 or 128 */
    uint8_t dtype;
    bool as_tf32; /* for KS_F32: the map has the type TFLOAT32 */
} ksi_tensor_map;

typedef struct ksi_step {
    uint32_t entry; /* index into ksi_build.entries */
    uint32_t grid[3], block[3];
    uint32_t cluster; /* blocks along x; 0 or 1 for none */
    uint32_t shared_bytes;
    bool persistent; /* grid[0] is cut to the blocks that the GPU holds at once */
    bool dependent;  /* programmatic dependent launch: the kernel has a griddepcontrol.wait */

    /* If not 0, the offset of a byte in `params` that is set to whether the launch overlaps. */
    uint16_t overlap_flag;
} ksi_step;

/* Not zeroed beforehand, for speed. The main kernel is the step whose entry is 0. For one
 * problem and configuration, all but the addresses, strides and scalars is the same in every
 * launch.
 *
 * Code that runs in every launch fills structs in place. Copying one that was just written field by
 * field defeats the CPU's store forwarding, which can cost more than working out its contents. */
typedef struct ksi_launch {
    /* The one argument of a built-in kernel, the same for each step. */
    alignas(128) unsigned char params[KSI_PARAMS_BYTES];

    void **arguments; /* if not NULL: instead of `params`, as for cuLaunchKernel() */
    void *argument_storage[KSI_MAX_ARGUMENTS]; /* for `arguments` to point to, in a test */

    size_t step_count, map_count;
    ksi_step steps[KSI_MAX_STEPS];
    ksi_tensor_map maps[KSI_MAX_TENSOR_MAPS];
} ksi_launch;

static inline size_t ksi_launch_main_step(const ksi_launch *launch)
{
    size_t step = launch->step_count - 1;
    while (step > 0 && launch->steps[step].entry != 0)
        step--;
    return step;
}

typedef enum ksi_buffer_role {
    KSI_BUFFER_INPUT,
    KSI_BUFFER_OUTPUT,
    KSI_BUFFER_INOUT,
    KSI_BUFFER_SCRATCH, /* poisoned, and not checked */
    KSI_BUFFER_HOST,    /* a scalar or constant: only `data`, for the verifying callback */
} ksi_buffer_role;

/* A member of a struct. */
typedef struct ksi_field {
    ks_dtype dtype;
    size_t offset;
} ksi_field;

typedef struct ksi_buffer {
    const char *name;
    ksi_buffer_role role;
    ks_dtype dtype;
    int64_t count;  /* may be 0; its address is then NULL */
    int64_t offset; /* elements past an aligned address, to pose an unaligned problem */

    bool is_workspace; /* the harness sets `count` to the most that a configuration needs */

    /* Its elements: `data` in host memory, or else what `generate` writes there, or else random
     * ones, bell-shaped and within 3.5 deviations of the mean. */
    const void *data;
    void (*generate)(const ks_problem *problem, void *elements);
    double mean, deviation;

    const void *expected; /* for KSI_REFERENCE_DATA; an output with none goes unchecked */
    bool evaluates_data, evaluates_expected; /* the test's `evaluate` gives these instead */

    double absolute, relative;  /* |output - right| <= absolute + relative * |right| */
    bool has_default_tolerance; /* the two follow from the type and scale of the right answer */

    /* Where it holds structs, as bytes. */
    const ksi_field *fields;
    size_t field_count, struct_bytes;
} ksi_buffer;

typedef enum ksi_reference {
    KSI_REFERENCE_KERNEL,   /* the family's fp64 kernel, which writes each output as f32 */
    KSI_REFERENCE_DATA,     /* ksi_buffer.expected */
    KSI_REFERENCE_CONFIG,   /* the outputs of the launch that the family's reference_rule names */
    KSI_REFERENCE_CALLBACK, /* verify */
    KSI_REFERENCE_WAIVED,
} ksi_reference;

/* The data on which every candidate for a problem is checked and timed. Starts as {0}. */
typedef struct ksi_test {
    ksi_buffer buffers[KSI_MAX_ARGUMENTS];
    size_t buffer_count;
    uint64_t scalars[KSI_MAX_ARGUMENTS]; /* for `data` to point to, so a test must not be moved */
    ksi_reference reference;
    ks_status (*evaluate)(const ks_problem *, size_t buffer, bool expected, void *elements);
    ks_verify_fn *verify;
    void *user;
} ksi_test;

#define KSI_WORKSPACE_BUFFER                                                                       \
    (ksi_buffer)                                                                                   \
    {                                                                                              \
        .name = "workspace", .role = KSI_BUFFER_SCRATCH, .dtype = KS_U8, .is_workspace = true      \
    }
