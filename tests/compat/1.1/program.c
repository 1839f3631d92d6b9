/* A host that uses what release 1.1 added. usage: program, in the release's folder.
 * It launches on host memory, so only the tests' stand-in driver may run it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kernelselect/kernelselect.h>

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s: %s\n", #condition, ks_last_error()), exit(EXIT_FAILURE)))
#define CALL(call) EXPECT((call) == KS_OK)

enum { ROWS = 16, WIDTH = 256, GROUPS = 4 };

static _Alignas(256) char x[1 << 16], weights[1 << 20], up[1 << 20], y[1 << 16], z[1 << 16];
static _Alignas(256) float row_scales[ROWS], column_scales[WIDTH], rstd[ROWS];

static void feed_a_gated_fp8_product_from_a_norm(ks_context *context)
{
    CALL(ks_layernorm(context,
                      &(ks_layernorm_args){KS_LAYERNORM_ARGS_INIT, .rows = ROWS, .cols = WIDTH,
                                           .dtype = KS_BF16, .x = x, .y = y, .rms = true,
                                           .rstd = rstd, .out_dtype = KS_E4M3,
                                           .out_scale = row_scales, .out_scaling = KS_SCALING_ROW},
                      NULL));
    ks_gemm_args product = {KS_GEMM_ARGS_INIT, .m = ROWS,        .n = WIDTH,
                            .k = WIDTH,        .dtype = KS_E4M3, .layout = KS_LAYOUT_NT};
    product.a = y;
    product.b = weights;
    product.up = up;
    product.d = z;
    product.activation = KS_ACTIVATION_SILU;
    product.a_scales = (ks_scales){row_scales, .scaling = KS_SCALING_ROW};
    product.b_scales = (ks_scales){column_scales, .scaling = KS_SCALING_ROW};
    product.up_scales = column_scales;
    CALL(ks_gemm(context, &product, NULL));
    product.d = y;
    EXPECT(ks_gemm(context, &product, NULL) == KS_ERROR_ARGUMENT);
}

static void plan_a_grouped_product(ks_context *context)
{
    static const int32_t ends[GROUPS] = {2, 2, 9, ROWS};
    ks_grouped_gemm_args args = {KS_GROUPED_GEMM_ARGS_INIT, .groups = GROUPS, .rows = ROWS};
    args.n = args.k = WIDTH;
    args.dtype = KS_BF16;
    args.ends = ends;
    args.a = x;
    args.b = weights;
    args.d = y;
    ks_problem *problem;
    ks_plan *plan;
    CALL(ks_grouped_gemm(context, &args, NULL));
    CALL(ks_grouped_gemm_problem(&args, &problem));
    EXPECT(ks_problem_size(problem, "groups") == GROUPS);
    CALL(ks_plan_create(context, problem, NULL, &plan));
    CALL(ks_plan_grouped_gemm(plan, &args, NULL));
    ks_plan_release(plan);
    ks_problem_release(problem);
}

static void run_a_backward_pass(ks_context *context)
{
    ks_layernorm_backward_args args = {KS_LAYERNORM_BACKWARD_ARGS_INIT, .dtype = KS_BF16,
                                       .rows = ROWS, .cols = WIDTH, .rms = true};
    args.dy = z;
    args.x = x;
    args.rstd = rstd;
    args.dx = y;
    args.dweight = up;
    CALL(ks_layernorm_backward_workspace(context, &args, &args.workspace_bytes));
    EXPECT(args.workspace_bytes <= sizeof weights);
    args.workspace = weights;
    CALL(ks_layernorm_backward(context, &args, NULL));
}

static void save_as_a_run_goes(void)
{
    ks_collector *collector;
    ks_results *results;
    ks_run *run;
    char *summary;
    CALL(ks_collector_replay("trials.jsonl", &collector));
    CALL(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = "saved.json"},
                         &results));
    CALL(ks_results_autosave(results));
    CALL(ks_tune(collector, &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .results = results}, &run));
    EXPECT(!ks_run_get_info(run)->objective && !*ks_trial_cause(ks_run_best(run, 0)));
    CALL(ks_run_summary(run, &summary));
    CALL(ks_write_file("summary.txt", summary, strlen(summary)));
    EXPECT(remove("saved.json") == 0 && remove("summary.txt") == 0);
    ks_text_release(summary);
    ks_run_release(run);
    ks_results_release(results);
    ks_collector_release(collector);
}

static void read_an_argument_back(void)
{
    ks_description *description;
    ks_argument_kind kind;
    ks_dtype dtype;
    CALL(ks_description_create("fill", &description));
    CALL(ks_description_add_argument(
        description,
        &(ks_argument){KS_ARGUMENT_INIT, "x", KS_ARGUMENT_OUTPUT, KS_F32, .count = "8"}));
    EXPECT(strcmp(ks_description_argument(description, 0, &kind, &dtype), "x") == 0);
    EXPECT(kind == KS_ARGUMENT_OUTPUT && dtype == KS_F32);
    EXPECT(!ks_description_argument(description, 1, NULL, NULL));
    ks_description_release(description);
}

int main(void)
{
    ks_context *context;
    CALL(ks_context_create(NULL, &context));
    EXPECT(!ks_device_get_info(ks_context_device(context))->allows_cublaslt);
    feed_a_gated_fp8_product_from_a_norm(context);
    plan_a_grouped_product(context);
    run_a_backward_pass(context);
    ks_context_release(context);
    save_as_a_run_goes();
    read_an_argument_back();
    return EXIT_SUCCESS;
}
