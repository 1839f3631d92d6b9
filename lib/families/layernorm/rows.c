#include "families/layernorm/rows.h"

#include <math.h>

#include "base/numbers.h"

/* Far past any memory, and small enough that no offset in bytes overflows. */
#define MAX_SPAN (INT64_C(1) << 60)

const ksi_size ksi_norm_sizes[] = {
    [SIZE_ROWS] = {.name = "rows", .fallback = KSI_REQUIRED},
    [SIZE_COLS] = {.name = "cols", .fallback = KSI_REQUIRED},
};
const ks_dtype ksi_norm_dtypes[] = {KS_F16, KS_BF16, KS_F32};
const ks_dtype ksi_norm_weight_dtypes[] = {KS_DTYPE_NONE, KS_F32};
const char *const ksi_norm_answers[] = {"no", "yes"};

static ks_status check_sizes(const ks_problem *problem)
{
    for (size_t i = 0; i < SIZE_COUNT; i++) {
        const char *name = ksi_norm_sizes[i].name;
        long long size = problem->size[i];
        if (size < 0)
            return ksi_fail(KS_ERROR_ARGUMENT, "%s is negative: %lld", name, size);
        if (size > INT32_MAX)
            return ksi_fail(KS_ERROR_LIMIT, "%s is %lld, past the limit of 2^31 - 1", name, size);
    }
    return KS_OK;
}

ks_status ksi_norm_set_sizes(ks_problem *problem, int64_t rows, int64_t cols)
{
    problem->size[SIZE_ROWS] = rows;
    problem->size[SIZE_COLS] = cols;
    return check_sizes(problem);
}

ks_status ksi_norm_settle_problem(ks_problem *problem, uint8_t *unaligned, uint8_t *weights)
{
    KSI_TRY(check_sizes(problem));

    /* A width that is no whole number of vectors implies unaligned rows. */
    ks_dtype dtype = ksi_norm_dtypes[problem->trait[TRAIT_DTYPE]];
    if (problem->size[SIZE_COLS] & (ksi_norm_width(dtype) - 1))
        *unaligned = false;
    if (dtype == KS_F32)
        *weights = 0;
    return KS_OK;
}

ks_status ksi_norm_settle_dtypes(ks_dtype dtype, ks_dtype *weight_dtype)
{
    if (ksi_dtype_find(ksi_norm_dtypes, KSI_COUNT(ksi_norm_dtypes), dtype) < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "dtype is %s; LayerNorm takes KS_F16, KS_BF16 or KS_F32",
                        ks_dtype_name(dtype));
    if (*weight_dtype == KS_DTYPE_NONE)
        *weight_dtype = dtype;
    if (*weight_dtype != dtype && *weight_dtype != KS_F32)
        return ksi_fail(KS_ERROR_ARGUMENT, "weight_dtype is %s, but must be the rows' %s or KS_F32",
                        ks_dtype_name(*weight_dtype), ks_dtype_name(dtype));
    return KS_OK;
}

ks_status ksi_norm_check_grouping(norm_grouping grouping)
{
    long long rows = grouping.rows, group_rows = grouping.group_rows;
    if (group_rows < 0 || group_rows > INT32_MAX || (group_rows > 0 && rows % group_rows != 0))
        return ksi_fail(KS_ERROR_ARGUMENT, "group_rows is %lld, which does not divide %lld rows",
                        group_rows, rows);
    return KS_OK;
}

static ks_status check_stride(const char *name, const char *suffix, int64_t stride, int64_t count)
{
    int64_t span;
    if (stride < 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s_%s is negative: %lld", name, suffix,
                        (long long)stride);
    if (__builtin_mul_overflow(stride, count, &span) || span > MAX_SPAN)
        return ksi_fail(KS_ERROR_LIMIT, "%s_%s is %lld, so the rows span more than 2^60 elements",
                        name, suffix, (long long)stride);
    return KS_OK;
}

ks_status ksi_norm_settle_strides(const char *name, norm_grouping grouping, int64_t cols,
                                  int64_t *stride, int64_t *group_stride)
{
    if (*stride == 0)
        *stride = cols;
    KSI_TRY(check_stride(name, "stride", *stride, ksi_max(grouping.rows, grouping.group_rows)));
    if (*group_stride == 0) {
        *group_stride = grouping.group_rows * *stride;
        return KS_OK;
    }
    if (grouping.group_rows == 0)
        return ksi_fail(KS_ERROR_ARGUMENT, "%s_group_stride is given, but group_rows is 0", name);
    if (grouping.group_rows == 1) /* the kernels take such groups for plain rows */
        *stride = *group_stride;
    return check_stride(name, "group_stride", *group_stride, grouping.rows / grouping.group_rows);
}

/* Granlund and Montgomery's division by a constant, which is exact for rows below 2^31. */
norm_groups ksi_norm_groups(int64_t group_rows)
{
    if (group_rows <= 1)
        return (norm_groups){0};
    unsigned shift = 63 - (unsigned)__builtin_clzll((uint64_t)group_rows - 1);
    uint64_t multiplier = ((UINT64_C(1) << (32 + shift)) - 1) / (uint64_t)group_rows + 1;
    return (norm_groups){(unsigned)multiplier, shift};
}

ks_status ksi_norm_check_pointers(const ksi_operand *operands, size_t count)
{
    for (const ksi_operand *operand = operands; operand < operands + count; operand++)
        if ((uintptr_t)operand->data & (uintptr_t)(operand->element_bytes - 1))
            return ksi_fail(KS_ERROR_ARGUMENT, "%s is not aligned to its elements of %lld bytes",
                            operand->name, (long long)operand->element_bytes);
    return KS_OK;
}

norm_team ksi_norm_team(int64_t vectors, int64_t held, int least_threads)
{
    enum { MIN_LANES = 4 }; /* so that a team's access fills two sectors of 32 bytes */
    int64_t wanted = ksi_ceil_div(vectors, held);
    int64_t rounds = ksi_ceil_div(wanted, NORM_MAX_THREADS);
    wanted =
        ksi_max(ksi_ceil_div(wanted, rounds), ksi_max(least_threads, ksi_min(vectors, MIN_LANES)));
    return (norm_team){
        wanted < WARP ? ksi_power_of_two_from(wanted) : (int)ksi_round_up(wanted, WARP), rounds};
}

const char *ksi_norm_why_not_block(norm_team team, int rows_per_block)
{
    if (team.threads * rows_per_block > NORM_MAX_THREADS)
        return "a block of so many rows would have more than 512 threads";
    if (team.threads * rows_per_block < MIN_BLOCK)
        return "a block of so few rows would have fewer than 64 threads";
    return NULL;
}

void ksi_norm_define_team(ksi_build *build, norm_team team, int vectors, int cluster, int registers)
{
    int within_block = team.threads > WARP ? TEAM_WARPS : TEAM_LANES;
    ksi_build_define(build, "VECTORS", vectors);
    ksi_build_define(build, "TEAM", cluster > 1 ? TEAM_CLUSTER : within_block);
    ksi_build_define(build, "LANES", ksi_min(team.threads, WARP));
    ksi_build_define(build, "MOST_TEAM_WARPS",
                     cluster > 1 ? 0 : ksi_max(ksi_power_of_two_from(team.threads / WARP), 4));
    ksi_build_define(build, "STREAMED", team.rounds > 1);
    ksi_text_printf(&build->options, "--maxrregcount=%d\n", registers);
}

/* Each scheduler has its own share of the registers, and holds whole warps. */
int ksi_norm_blocks_that_fit(const ks_device_info *device, int threads, int registers)
{
    enum { BLOCKS_PER_SM = 32 };
    int64_t warps_per_scheduler = REGISTERS_PER_SM / SCHEDULERS / (WARP * registers);
    int64_t room = ksi_min(device->threads_per_sm, warps_per_scheduler * SCHEDULERS * WARP);
    return (int)ksi_max(ksi_min(room / threads, BLOCKS_PER_SM), 1);
}

ksi_buffer ksi_norm_test_input(const char *name, ks_dtype dtype, int64_t count, double mean,
                               double deviation)
{
    return (ksi_buffer){
        .name = name, .dtype = dtype, .count = count, .mean = mean, .deviation = deviation};
}

ksi_buffer ksi_norm_test_output(const char *name, ks_dtype dtype, int64_t count, double absolute)
{
    return (ksi_buffer){.name = name,
                        .role = KSI_BUFFER_OUTPUT,
                        .dtype = dtype,
                        .count = count,
                        .absolute = absolute,
                        .relative = fmax(ksi_dtype_epsilon(dtype), 1e-5)};
}
