/* The arguments of plain and grouped products: the problems that they pose, and what is refused. */
#include "check.h"
#include "families/builtin.h"
#include "model/problem.h"

/* Addresses that are far apart, and never read. */
#define ADDRESS(buffer, offset) ((void *)(((uintptr_t)(buffer) << 44) + (offset)))
enum { A = 1, B, C, D, UP, BIAS, A_SCALES, B_SCALES, UP_SCALES, SCALARS, ENDS, WORKSPACE };

static ks_gemm_args plain_args(void)
{
    return (ks_gemm_args){KS_GEMM_ARGS_INIT,  .m = 64,           .n = 128,
                          .k = 256,           .dtype = KS_BF16,  .a = ADDRESS(A, 0),
                          .b = ADDRESS(B, 0), .d = ADDRESS(D, 0)};
}

static ks_gemm_args fp8_args(ks_scaling scaling)
{
    ks_gemm_args args = plain_args();
    args.dtype = KS_E4M3;
    args.layout = KS_LAYOUT_NT;
    args.a_scales = (ks_scales){ADDRESS(A_SCALES, 0), .scaling = scaling};
    args.b_scales = (ks_scales){ADDRESS(B_SCALES, 0), .scaling = scaling};
    return args;
}

static ks_gemm_args gated_args(void)
{
    ks_gemm_args args = plain_args();
    args.up = ADDRESS(UP, 0);
    args.activation = KS_ACTIVATION_SILU;
    return args;
}

static ks_grouped_gemm_args grouped_args(void)
{
    return (ks_grouped_gemm_args){KS_GROUPED_GEMM_ARGS_INIT,
                                  .groups = 8,
                                  .rows = 100,
                                  .n = 384,
                                  .k = 272,
                                  .dtype = KS_BF16,
                                  .layout = KS_LAYOUT_NT,
                                  .ends = ADDRESS(ENDS, 0),
                                  .a = ADDRESS(A, 0),
                                  .b = ADDRESS(B, 0),
                                  .d = ADDRESS(D, 0)};
}

/* Both ways: the text is that of the problem, and reads back as the same. Releases the problem. */
static void assert_text(ks_problem *posed, const char *expected)
{
    ks_problem parsed;
    char *text;
    assert_ok(ks_problem_text(posed, &text));
    assert_string_equal(text, expected);
    assert_ok(ksi_problem_parse(posed->family, expected, &parsed));
    assert_true(ksi_problem_equal(posed, &parsed));
    ks_text_release(text);
    ks_problem_release(posed);
}

static void assert_poses(const ks_gemm_args *args, const char *expected)
{
    ks_problem *posed;
    assert_ok(ks_gemm_problem(args, &posed));
    assert_text(posed, expected);
}

static void assert_grouped_poses(const ks_grouped_gemm_args *args, const char *expected)
{
    ks_problem *posed;
    assert_ok(ks_grouped_gemm_problem(args, &posed));
    assert_text(posed, expected);
}

/* What the latest arguments were settled as, for a launch. */
static gemm_call settled;

static ks_status settle(const ks_gemm_args *args)
{
    return ksi_gemm_settle(args, true, &settled, &(ks_problem){0});
}

static ks_status settle_grouped(const ks_grouped_gemm_args *args)
{
    return ksi_grouped_gemm_settle(args, true, &settled, &(ks_problem){0});
}

#define assert_refused(args, field, value, status, cause)                                          \
    do {                                                                                           \
        ks_gemm_args changed = args;                                                               \
        changed.field = value;                                                                     \
        assert_fails(settle(&changed), status, cause);                                             \
    } while (0)

#define assert_grouped_refused(field, value, status, cause)                                        \
    do {                                                                                           \
        ks_grouped_gemm_args changed = grouped_args();                                             \
        changed.field = value;                                                                     \
        assert_fails(settle_grouped(&changed), status, cause);                                     \
    } while (0)

TEST(arguments_pose_a_problem)
{
    ks_gemm_args args = plain_args();
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn");
    args.tf32 = true;
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn");
    args.dtype = KS_F32;
    args.layout = KS_LAYOUT_TN;
    args.batch = 3;
    args.beta = 1;
    args.bias = ADDRESS(BIAS, 4);
    args.activation = KS_ACTIVATION_SILU;
    args.batch_invariant = true;
    assert_poses(&args, "m=64,n=128,k=256,batch=3,dtype=f32,layout=tn,adds=c+bias,"
                        "activation=silu,math=tf32,batch_invariant=yes");
    args = plain_args();
    args.alpha = 0;
    assert_poses(&args, "m=64,n=128,k=0,dtype=bf16,layout=nn");
}

TEST(alignment_follows_pointers_and_strides)
{
    ks_gemm_args args = plain_args();
    args.b = ADDRESS(B, 2);
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn,unaligned=b");
    args = plain_args();
    args.ldd = 129;
    args.batch = 2;
    args.stride_a = 4;
    assert_poses(&args, "m=64,n=128,k=256,batch=2,dtype=bf16,layout=nn,unaligned=ad");
    args = plain_args();
    args.k = 257;
    assert_poses(&args, "m=64,n=128,k=257,dtype=bf16,layout=nn");
    args.lda = 264;
    assert_poses(&args, "m=64,n=128,k=257,dtype=bf16,layout=nn,unaligned=none");
}

/* A TMA store would run on into the padding. */
TEST(padded_rows_of_d_that_end_off_16_bytes_count_as_unaligned)
{
    ks_gemm_args args = plain_args();
    args.n = 59;
    args.ldb = args.ldd = 64;
    assert_poses(&args, "m=64,n=59,k=256,dtype=bf16,layout=nn,unaligned=d");
}

TEST(bad_arguments_are_named)
{
    assert_refused(plain_args(), m, -1, KS_ERROR_ARGUMENT, "m is -1");
    assert_refused(plain_args(), k, INT64_C(1) << 31, KS_ERROR_LIMIT, "k is 2147483648");
    assert_refused(plain_args(), dtype, KS_I8, KS_ERROR_ARGUMENT, "dtype is i8");
    assert_refused(plain_args(), layout, (ks_layout)4, KS_ERROR_ARGUMENT, "layout is 4");
    assert_refused(plain_args(), activation, (ks_activation)9, KS_ERROR_ARGUMENT,
                   "activation is 9");
    assert_refused(plain_args(), a, NULL, KS_ERROR_ARGUMENT, "matrix a is NULL");
    assert_refused(plain_args(), beta, 1, KS_ERROR_ARGUMENT, "matrix c is NULL");
    assert_refused(plain_args(), d, ADDRESS(D, 1), KS_ERROR_ARGUMENT, "matrix d is not aligned");
    assert_refused(plain_args(), bias, ADDRESS(BIAS, 1), KS_ERROR_ARGUMENT, "bias is not aligned");
    assert_refused(plain_args(), ldb, 127, KS_ERROR_ARGUMENT, "ldb is 127");
    assert_refused(plain_args(), batch, 2, KS_ERROR_ARGUMENT, "parts of the output d overlap");
    assert_refused(plain_args(), workspace, ADDRESS(WORKSPACE, 8), KS_ERROR_ARGUMENT, "workspace");
    assert_refused(plain_args(), struct_size, 0, KS_ERROR_ARGUMENT, "_INIT macro");
}

TEST(outputs_that_would_race_are_refused)
{
    ks_gemm_args args = plain_args();
    args.batch = 4;
    args.stride_d = args.n;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "overlap");
    args.ldd = args.batch * args.n; /* their rows take turns */
    assert_ok(settle(&args));
    args.stride_d = args.m * args.n;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "overlap");
    args.stride_d = (args.m - 1) * args.ldd + args.n;
    assert_ok(settle(&args));

    args.beta = 1;
    args.c = args.d;
    args.ldc = args.ldd;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "in place of c");
    args.stride_c = args.stride_d;
    assert_ok(settle(&args));
    args.ldc = 0;
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "in place of c");
}

TEST(an_empty_product_needs_no_buffers)
{
    assert_ok(settle(&(ks_gemm_args){KS_GEMM_ARGS_INIT, .n = 8, .k = 8, .dtype = KS_F16}));
}

TEST(the_init_function_gives_the_macro_s_defaults)
{
    ks_gemm_args args;
    memset(&args, 0xff, sizeof args);
    ks_gemm_args_init(&args, sizeof args);
    assert_int_equal(args.struct_size, sizeof args);
    assert_true(args.alpha == 1 && args.beta == 0 && !args.bias && !args.batch_invariant);
}

TEST(fp8_poses_its_types_and_scaling)
{
    ks_gemm_args args = fp8_args(KS_SCALING_ROW);
    assert_poses(&args, "m=64,n=128,k=256,dtype=e4m3,layout=nt,scaling=row");
    args.a_scales.scaling = KS_SCALING_TENSOR;
    args.b_dtype = KS_E5M2;
    args.out_dtype = KS_F16;
    args.fast_accumulate = true;
    assert_poses(&args, "m=64,n=128,k=256,dtype=e4m3,layout=nt,b_dtype=e5m2,out=f16,scaling=row,"
                        "fast_accumulate=yes");
    args = fp8_args(KS_SCALING_TENSOR);
    args.a_scales.data = args.b_scales.data = NULL;
    assert_poses(&args, "m=64,n=128,k=256,dtype=e4m3,layout=nt,scaling=tensor");
}

TEST(gating_mixed_types_and_both_levels_of_a_batch_are_part_of_the_problem)
{
    ks_gemm_args args = gated_args();
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn,activation=silu,gated=yes");
    args.up = ADDRESS(UP, 2);
    args.up_bias = ADDRESS(BIAS, 0);
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn,unaligned=b,adds=bias,"
                        "activation=silu,gated=yes");
    args = plain_args();
    args.out_dtype = KS_F32;
    args.batch = 2;
    args.outer_batch = 3;
    args.bias = ADDRESS(BIAS, 0);
    args.bias_per_row = true;
    args.activation = KS_ACTIVATION_GELU_EXACT;
    assert_poses(&args, "m=64,n=128,k=256,batch=6,dtype=bf16,layout=nn,adds=row_bias,"
                        "activation=gelu_exact,out=f32");
}

/* Otherwise one problem would have several keys, and be tuned once for each. */
TEST(options_that_make_no_difference_pose_the_same_problem)
{
    ks_gemm_args args = plain_args();
    args.b_dtype = args.out_dtype = KS_BF16;
    args.fast_accumulate = args.bias_per_row = true;
    args.outer_stride_a = 1;
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn");
    args = fp8_args(KS_SCALING_BLOCK);
    args.fast_accumulate = true;
    args.out_dtype = KS_BF16;
    assert_poses(&args, "m=64,n=128,k=256,dtype=e4m3,layout=nt,scaling=block");
}

TEST(scalars_on_the_gpu_may_be_anything_so_all_operands_are_read)
{
    ks_gemm_args args = plain_args();
    args.alpha = 0;
    args.alpha_on_gpu = ADDRESS(SCALARS, 0);
    args.beta_on_gpu = ADDRESS(SCALARS, 4);
    assert_poses(&args, "m=64,n=128,k=256,dtype=bf16,layout=nn,adds=c");
    assert_fails(settle(&args), KS_ERROR_ARGUMENT, "matrix c is NULL");
    assert_refused(plain_args(), alpha_on_gpu, ADDRESS(SCALARS, 2), KS_ERROR_ARGUMENT, "aligned");
}

TEST(what_cannot_be_served_says_what_would_do)
{
    const ks_gemm_args fp8 = fp8_args(KS_SCALING_BLOCK);
    assert_refused(fp8, layout, KS_LAYOUT_NN, KS_ERROR_UNSUPPORTED, "store A as m by k and B as n");
    assert_refused(fp8, k, 200, KS_ERROR_UNSUPPORTED, "each row of A to start on 16 bytes");
    assert_refused(fp8, ldb, 264, KS_ERROR_UNSUPPORTED, "each row of B to start on 16 bytes");
    assert_refused(fp8, b_scales.scaling, KS_SCALING_ROW, KS_ERROR_UNSUPPORTED, "give both block");
    assert_refused(fp8, out_dtype, KS_E4M3, KS_ERROR_ARGUMENT, "it gives bf16, f16, or f32");
    assert_refused(fp8, b_dtype, KS_BF16, KS_ERROR_ARGUMENT, "only FP8 types may be mixed");
    assert_refused(plain_args(), out_dtype, KS_F16, KS_ERROR_ARGUMENT, "its own type, or f32");
    assert_refused(gated_args(), dtype, KS_F32, KS_ERROR_UNSUPPORTED, "one after the other");

    ks_gemm_args with_c = gated_args();
    with_c.c = ADDRESS(C, 0);
    assert_refused(with_c, beta, 1, KS_ERROR_UNSUPPORTED, "neither C");
}

TEST(scales_are_never_ignored_or_guessed)
{
    const ks_gemm_args fp8 = fp8_args(KS_SCALING_ROW);
    assert_refused(fp8, dtype, KS_F16, KS_ERROR_ARGUMENT, "scales are for FP8");
    assert_refused(fp8, a_scales.data, NULL, KS_ERROR_ARGUMENT, "are NULL");
    assert_refused(fp8, a_scales.data, ADDRESS(A_SCALES, 2), KS_ERROR_ARGUMENT, "a_scales are not");
    assert_refused(fp8, b_scales.stride, -1, KS_ERROR_ARGUMENT, "strides of b_scales");
    assert_refused(fp8, b_scales.scaling, (ks_scaling)3, KS_ERROR_ARGUMENT, "scaling is 3");
    assert_refused(fp8, up, ADDRESS(UP, 0), KS_ERROR_ARGUMENT, "must be given together");
    assert_refused(fp8, up_scales, ADDRESS(UP_SCALES, 0), KS_ERROR_ARGUMENT, "need the matrix up");
}

TEST(scales_are_packed_unless_they_have_strides)
{
    const gemm_scales *a = &settled.operands.a_scales, *b = &settled.operands.b_scales;
    ks_gemm_args args = fp8_args(KS_SCALING_BLOCK);
    args.k = 272;
    args.b_scales.stride = 1;
    args.b_scales.k_stride = 7;
    assert_ok(settle(&args));
    assert_true(a->stride == 3 && a->k_stride == 1 && b->stride == 1 && b->k_stride == 7);

    args = fp8_args(KS_SCALING_ROW);
    args.b_scales.scaling = KS_SCALING_TENSOR;
    args.b_scales.stride = 5;
    assert_ok(settle(&args));
    assert_true(a->stride == 1 && b->stride == 0);
}

TEST(the_output_and_the_workspace_may_overlap_no_input)
{
    ks_gemm_args args = fp8_args(KS_SCALING_ROW);
    args.up = ADDRESS(UP, 0);
    args.up_scales = ADDRESS(UP_SCALES, 0);
    args.workspace = ADDRESS(WORKSPACE, 0);
    args.workspace_bytes = 4096;
    assert_ok(settle(&args));
    assert_refused(args, d, ADDRESS(UP, 128 * 256 - 16), KS_ERROR_ARGUMENT, "d overlaps up");
    assert_refused(args, d, ADDRESS(A_SCALES, 63 * sizeof(float)), KS_ERROR_ARGUMENT,
                   "d overlaps a_scales");
    assert_refused(args, d, ADDRESS(UP_SCALES, 127 * sizeof(float)), KS_ERROR_ARGUMENT,
                   "d overlaps up_scales");
    assert_refused(args, workspace, ADDRESS(B, 16), KS_ERROR_ARGUMENT, "workspace overlaps b");
    assert_refused(args, alpha_on_gpu, ADDRESS(D, 8), KS_ERROR_ARGUMENT, "overlaps alpha_on_gpu");
    args.d = ADDRESS(A_SCALES, 64 * sizeof(float));
    assert_ok(settle(&args));
}

/* D is (outer, m, batch, n), as when attention's heads are merged. */
TEST(both_levels_of_a_batch_need_outputs_of_their_own)
{
    ks_gemm_args args = plain_args();
    args.batch = 4;
    args.outer_batch = 2;
    args.stride_d = args.n;
    args.ldd = args.batch * args.n;
    args.outer_stride_d = args.m * args.ldd;
    assert_ok(settle(&args));
    assert_refused(args, outer_stride_d, args.ldd, KS_ERROR_ARGUMENT, "overlap");
    assert_refused(args, outer_stride_b, -8, KS_ERROR_ARGUMENT, "outer_stride_b is -8");
    assert_refused(args, outer_batch, -1, KS_ERROR_ARGUMENT, "outer_batch is -1");
    assert_refused(args, outer_batch, INT64_MAX, KS_ERROR_LIMIT, "outer_batch");
    assert_refused(args, outer_batch, 1 << 29, KS_ERROR_LIMIT, "batch is 2147483648");
}

TEST(a_c_of_one_row_cannot_be_updated_in_place)
{
    ks_gemm_args args = plain_args();
    args.beta = 1;
    args.c = ADDRESS(C, 0);
    args.c_is_one_row = true;
    assert_ok(settle(&args));
    assert_int_equal(settled.operands.c.ld, 0);
    assert_refused(args, ldc, 128, KS_ERROR_ARGUMENT, "ldc must be 0");
    assert_refused(args, c, args.d, KS_ERROR_ARGUMENT, "in place of c");
}

TEST(groups_are_keyed_by_their_number_and_all_their_rows)
{
    ks_grouped_gemm_args args = grouped_args();
    assert_grouped_poses(&args, "groups=8,rows=100,n=384,k=272,dtype=bf16");
    args.layout = KS_LAYOUT_NN;
    args.stride_b = 384 * 272 + 1;
    args.up = ADDRESS(UP, 0);
    args.activation = KS_ACTIVATION_SILU;
    assert_grouped_poses(&args, "groups=8,rows=100,n=384,k=272,dtype=bf16,layout=nn,unaligned=b,"
                                "activation=silu,gated=yes");
    args = grouped_args();
    args.dtype = KS_E4M3;
    args.a_scales.scaling = args.b_scales.scaling = KS_SCALING_BLOCK;
    assert_grouped_poses(&args, "groups=8,rows=100,n=384,k=272,dtype=e4m3,scaling=block");
}

static int64_t group_stride_of(ks_scales b_scales)
{
    ks_grouped_gemm_args args = grouped_args();
    args.dtype = KS_E4M3;
    args.a_scales = (ks_scales){ADDRESS(A_SCALES, 0), b_scales.scaling, .batch_stride = 9};
    args.b_scales = b_scales;
    args.b_scales.data = ADDRESS(B_SCALES, 0);
    assert_ok(settle_grouped(&args));
    assert_int_equal(settled.operands.a_scales.batch.inner, 0);
    return settled.operands.b_scales.batch.inner;
}

TEST(each_group_s_b_and_scales_follow_those_of_the_one_before)
{
    ks_grouped_gemm_args args = grouped_args();
    args.ldb = 320;
    assert_ok(settle_grouped(&args));
    assert_int_equal(settled.operands.b.batch.inner, 384 * 320);

    assert_int_equal(group_stride_of((ks_scales){.scaling = KS_SCALING_TENSOR}), 0);
    assert_int_equal(group_stride_of((ks_scales){.batch_stride = 1}), 1);
    assert_int_equal(group_stride_of((ks_scales){.scaling = KS_SCALING_ROW}), 384);
    assert_int_equal(group_stride_of((ks_scales){.scaling = KS_SCALING_BLOCK}), 3 * 3);
    assert_int_equal(group_stride_of((ks_scales){.scaling = KS_SCALING_ROW, .stride = 2}), 768);
    assert_int_equal(group_stride_of((ks_scales){.scaling = KS_SCALING_BLOCK, .stride = 4}), 3 * 4);
    assert_int_equal(
        group_stride_of((ks_scales){.scaling = KS_SCALING_BLOCK, .stride = 1, .k_stride = 8}),
        3 * 8);
}

TEST(bad_grouped_arguments_are_named)
{
    assert_grouped_refused(groups, 65537, KS_ERROR_LIMIT, "at most 65536");
    assert_grouped_refused(rows, -1, KS_ERROR_ARGUMENT, "rows is -1");
    assert_grouped_refused(dtype, KS_F32, KS_ERROR_ARGUMENT, "use KS_F16, KS_BF16, KS_E4M3");
    assert_grouped_refused(layout, KS_LAYOUT_TN, KS_ERROR_ARGUMENT, "use KS_LAYOUT_NN or");
    assert_grouped_refused(ends, NULL, KS_ERROR_ARGUMENT, "ends is NULL");
    assert_grouped_refused(ldb, INT64_MAX, KS_ERROR_ARGUMENT, "ldb is");
    assert_grouped_refused(stride_b, -8, KS_ERROR_ARGUMENT, "stride_b is -8");
    assert_grouped_refused(d, ADDRESS(ENDS, 28), KS_ERROR_ARGUMENT, "d overlaps ends");
    assert_grouped_refused(d, ADDRESS(B, 7UL * 384 * 272 * 2), KS_ERROR_ARGUMENT, "d overlaps b");
    assert_grouped_refused(struct_size, 0, KS_ERROR_ARGUMENT, "_INIT macro");
    assert_ok(settle_grouped(&(ks_grouped_gemm_args){KS_GROUPED_GEMM_ARGS_INIT, .rows = 8, .n = 8,
                                                     .k = 8, .dtype = KS_F16}));
}

TEST(a_problem_s_text_is_held_to_the_same_rules)
{
    const ks_family *plain = ksi_gemm_family(), *grouped = ksi_grouped_gemm_family();
    ks_problem problem;
    assert_fails(ksi_problem_parse(plain, "64x64x64,dtype=e4m3", &problem), KS_ERROR_UNSUPPORTED,
                 "layout nt");
    assert_fails(ksi_problem_parse(plain, "64x64x64,scaling=row", &problem), KS_ERROR_ARGUMENT,
                 "scales are for FP8");
    assert_fails(ksi_problem_parse(grouped, "groups=0,rows=8,n=8,k=8", &problem), KS_ERROR_ARGUMENT,
                 "at least 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_pose_a_problem),
        cmocka_unit_test(alignment_follows_pointers_and_strides),
        cmocka_unit_test(padded_rows_of_d_that_end_off_16_bytes_count_as_unaligned),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(outputs_that_would_race_are_refused),
        cmocka_unit_test(an_empty_product_needs_no_buffers),
        cmocka_unit_test(the_init_function_gives_the_macro_s_defaults),
        cmocka_unit_test(fp8_poses_its_types_and_scaling),
        cmocka_unit_test(gating_mixed_types_and_both_levels_of_a_batch_are_part_of_the_problem),
        cmocka_unit_test(options_that_make_no_difference_pose_the_same_problem),
        cmocka_unit_test(scalars_on_the_gpu_may_be_anything_so_all_operands_are_read),
        cmocka_unit_test(what_cannot_be_served_says_what_would_do),
        cmocka_unit_test(scales_are_never_ignored_or_guessed),
        cmocka_unit_test(scales_are_packed_unless_they_have_strides),
        cmocka_unit_test(the_output_and_the_workspace_may_overlap_no_input),
        cmocka_unit_test(both_levels_of_a_batch_need_outputs_of_their_own),
        cmocka_unit_test(a_c_of_one_row_cannot_be_updated_in_place),
        cmocka_unit_test(groups_are_keyed_by_their_number_and_all_their_rows),
        cmocka_unit_test(each_group_s_b_and_scales_follow_those_of_the_one_before),
        cmocka_unit_test(bad_grouped_arguments_are_named),
        cmocka_unit_test(a_problem_s_text_is_held_to_the_same_rules),
    };
    return cmocka_run_group_tests_name("gemm_arguments", tests, NULL, NULL);
}
