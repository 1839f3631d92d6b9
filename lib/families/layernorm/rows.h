/* What the forward and the backward pass share: arrays of rows, and the teams of threads that take
 * them. */
#pragma once

#include "layernorm/rows.h"
#include "model/kernel_family.h"
#include "model/overlap.h"

enum {
    WARP = 32,
    SCHEDULERS = 4, /* of an SM */
    CACHE_LINE_BYTES = 128,
    REGISTERS_PER_SM = 65536,
    MOST_REGISTERS = REGISTERS_PER_SM / NORM_MAX_THREADS, /* of a thread */
    MIN_BLOCK = 64, /* with fewer threads, the limit on resident blocks idles half an SM */
    MOST_ROWS_PER_BLOCK = 128,
    OVERLAP_CAPABILITY = 90,   /* the first with programmatic dependent launch, and with clusters */
    SPILLING_CAPABILITY = 100, /* from here on, the compiler needs twice the registers */
};

#define NORM_ROWS_PER_BLOCK KSI_INTEGERS(1, 2, 4, 8, 16, 32, 64, MOST_ROWS_PER_BLOCK)

/* Both families have these sizes, and these traits first. */
enum { SIZE_ROWS, SIZE_COLS, SIZE_COUNT };
enum { TRAIT_DTYPE, TRAIT_NORM };

extern const ksi_size ksi_norm_sizes[SIZE_COUNT];
extern const ks_dtype ksi_norm_dtypes[3], ksi_norm_weight_dtypes[2];
extern const char *const ksi_norm_answers[2];

/* The elements in a vector. */
static inline int ksi_norm_width(ks_dtype dtype)
{
    return NORM_VECTOR_BYTES / ksi_dtypes[dtype].size;
}

/* For the cost models: log2 of the bytes to which packed rows are aligned, up to a cache line. */
static inline float ksi_norm_log_alignment(int64_t cols, ks_dtype dtype)
{
    return (float)__builtin_ctzll((uint64_t)cols * ksi_dtypes[dtype].size | CACHE_LINE_BYTES);
}

ks_status ksi_norm_set_sizes(ks_problem *problem, int64_t rows, int64_t cols);

/* Checks the sizes, and gives a problem one spelling of its traits `unaligned` and `weights`. */
ks_status ksi_norm_settle_problem(ks_problem *problem, uint8_t *unaligned, uint8_t *weights);

/* Checks a call's types, and fills in the default of the second. */
ks_status ksi_norm_settle_dtypes(ks_dtype dtype, ks_dtype *weight_dtype);

/* A call's rows, and how many of them make a group: 0 if they are not grouped. */
typedef struct norm_grouping {
    int64_t rows, group_rows;
} norm_grouping;

ks_status ksi_norm_check_grouping(norm_grouping grouping);

/* Checks the strides of the array `name`, whose rows have `cols` elements, and fills in their
 * defaults. The functions that follow take strides that have passed through here. */
ks_status ksi_norm_settle_strides(const char *name, norm_grouping grouping, int64_t cols,
                                  int64_t *stride, int64_t *group_stride);

static inline ksi_operand ksi_norm_operand(const char *name, const void *data, ks_dtype dtype,
                                           int64_t cols, norm_grouping grouping, int64_t stride,
                                           int64_t group_stride)
{
    ksi_operand operand = {name, data, ksi_dtypes[dtype].size, cols,
                           .levels = {{grouping.rows, stride}}};
    if (grouping.group_rows > 0) {
        operand.levels[0].count = grouping.group_rows;
        operand.levels[1] = (ksi_level){grouping.rows / grouping.group_rows, group_stride};
    }
    return operand;
}

static inline norm_array ksi_norm_array(const void *data, int64_t group_rows, int64_t stride,
                                        int64_t group_stride)
{
    return (norm_array){data, stride, group_stride - group_rows * stride};
}

norm_groups ksi_norm_groups(int64_t group_rows);

/* That each operand is aligned to one of its elements. */
ks_status ksi_norm_check_pointers(const ksi_operand *operands, size_t count);

static inline int ksi_power_of_two_from(int64_t least)
{
    return least <= 1 ? 1 : 2 << (63 - __builtin_clzll((uint64_t)least - 1));
}

/* The threads of one block that share a row, and how many times their registers go into it. */
typedef struct norm_team {
    int threads;
    int64_t rounds;
} norm_team;

/* For a row of so many vectors, of which one thread of each of the team's blocks holds `held`. */
norm_team ksi_norm_team(int64_t vectors, int64_t held, int least_threads);

/* Whether `threads` would hold the row with a quarter fewer vectors each. */
static inline bool ksi_norm_has_idle_vectors(int64_t vectors, int64_t threads, int each)
{
    return threads * (each * 3 / 4) >= vectors;
}

/* NULL if a block of so many such teams is legal. */
const char *ksi_norm_why_not_block(norm_team team, int rows_per_block);

/* The options that kernels/layernorm/team.cuh and slice.cuh take from a configuration. */
void ksi_norm_define_team(ksi_build *build, norm_team team, int vectors, int cluster,
                          int registers);

/* How many blocks an SM holds, as far as their threads and registers go. */
int ksi_norm_blocks_that_fit(const ks_device_info *device, int threads, int registers);

/* Buffers of the tuner's test. An output may be off by `absolute` and one unit in its last place.
 */
ksi_buffer ksi_norm_test_input(const char *name, ks_dtype dtype, int64_t count, double mean,
                               double deviation);
ksi_buffer ksi_norm_test_output(const char *name, ks_dtype dtype, int64_t count, double absolute);
