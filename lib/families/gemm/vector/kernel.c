/* Which problems and settings the vector kernel can run, and how it is built and launched. */
#include "families/gemm/vector/vector.h"

#define WIDTHS 4, 8, 16, 32, 64, 128, 256, 512
#define WARP_COUNTS 1, 2, 4, 8, 16

static const ksi_kernel_parameter parameters[] = {
    {KSI_FIELD(vector_settings, width), KSI_INTEGERS(WIDTHS), .default_value = 32},
    {KSI_FIELD(vector_settings, warps), KSI_INTEGERS(WARP_COUNTS), .default_value = 4},
    {KSI_FIELD(vector_settings, stream_k), GEMM_STREAM_K_WORDS, .default_value = GEMM_STREAM_K_OFF},
    {0},
};

static const ksi_kernel_hint hints[] = {
    {KS_BOTTLENECK_IDLE_SMS, "width", -1},
    {KS_BOTTLENECK_LATENCY, "warps", 1},
    {0},
};

static const char *why_not_problem(const ks_device_info *device, const void *problem)
{
    const gemm_shape *shape = problem;
    const char *reason = gemm_why_not_any_gpu(device, shape);
    if (reason)
        return reason;
    if (ksi_min(shape->m, shape->n) > MOST_VECTORS || shape->k == 0)
        return "the vector kernel needs an m or n of at most 8, and a k of at least 1";
    if (shape->batch_invariant)
        return "the vector kernel adds in an order of its own, which batch invariance forbids";
    return shape->gated ? "the vector kernel does not serve gated products" : NULL;
}

static const char *why_illegal(const ks_device_info *device, const void *problem, const void *given)
{
    enum { SM_REGISTERS = 65536, MOST_COPIES = 16 };
    const gemm_shape *shape = problem;
    const vector_settings *settings = given;
    const vector_form form = ksi_vector_form(shape);
    int threads = settings->warps * WARP;
    if (settings->width < form.lines || settings->width > form.lines * threads)
        return "width must give each thread at least one load of the matrix, and at most a patch";
    if (settings->width > 32 && settings->width >= 2 * form.all_lines)
        return "width is twice what the matrix has";

    vector_plan plan = ksi_vector_plan(device, shape, settings);
    if (settings->warps > 1 && plan.parts > 1 && plan.step >= 4 * shape->k)
        return "k is too short for so many warps";
    if (plan.copies > MOST_COPIES || plan.registers * threads > SM_REGISTERS)
        return "a thread's share of the vectors and of the sums does not fit in its registers";
    if (plan.shared_bytes > device->shared_bytes_per_block)
        return "the block's sums do not fit in shared memory";
    if (plan.jobs.count > INT32_MAX)
        return "width is too small for so large a problem";
    if (settings->stream_k == GEMM_STREAM_K_OFF)
        return NULL;
    if (settings->warps < SM_SCHEDULERS)
        return "stream_k needs four warps in a block";
    return ksi_gemm_why_not_stream_k(shape, &plan.jobs, settings->stream_k);
}

static void suggest(const ks_device_info *device, const void *shape, ksi_shortlist *list)
{
    (void)device;
    (void)shape;
    static const int widths[] = {WIDTHS}, warp_counts[] = {WARP_COUNTS};
    for (size_t i = 0; i < KSI_COUNT(widths) * KSI_COUNT(warp_counts); i++) {
        vector_settings settings = {widths[i % KSI_COUNT(widths)],
                                    warp_counts[i / KSI_COUNT(widths)], GEMM_STREAM_K_OFF};
        for (; settings.stream_k <= GEMM_STREAM_K_EVEN; settings.stream_k++)
            ksi_shortlist_consider(list, &settings);
    }
}

static size_t workspace_bytes(const ks_device_info *device, const void *shape, const void *given)
{
    const vector_settings *settings = given;
    if (settings->stream_k == GEMM_STREAM_K_OFF)
        return 0;
    vector_plan plan = ksi_vector_plan(device, shape, settings);
    return ksi_gemm_partial_sums_bytes(shape, &plan.jobs);
}

static void build(const ks_device_info *device, const void *shape, const void *given,
                  ksi_build *build)
{
    const vector_settings *settings = given;
    const vector_plan plan = ksi_vector_plan(device, shape, settings);
    const vector_form form = plan.form;
    if (settings->stream_k != GEMM_STREAM_K_OFF)
        build->entries[1] = "add_partials";
    ksi_gemm_define_shape(build, shape);
    ksi_build_define(build, "VECTORS", form.vectors);
    ksi_build_define(build, "THIN_M", form.thin_m);
    ksi_build_define(build, "GRAIN", form.grain);
    ksi_build_define(build, "WIDTH", settings->width);
    ksi_build_define(build, "WARPS", settings->warps);
    ksi_build_define(build, "BLOCKS_PER_SM", plan.resident);
    ksi_build_define(build, "LINES", form.lines);
    ksi_build_define(build, "DEPTH", form.depth);
    ksi_build_define(build, "STREAM_K", settings->stream_k != GEMM_STREAM_K_OFF);
    ksi_build_define(build, "SWAP", false);
}

static void launch(const ks_device_info *device, const void *shape, const void *given,
                   const void *operands, void *workspace, ksi_launch *launch)
{
    const vector_settings *settings = given;
    const vector_plan plan = ksi_vector_plan(device, shape, settings);
    vector_params *p = (vector_params *)launch->params;
    *p = (vector_params){*(const gemm_operands *)operands,
                         ksi_gemm_schedule(shape, &plan.jobs, false, 1, workspace)};
    launch->steps[launch->step_count++] = (ksi_step){
        .grid = {(uint32_t)gemm_blocks(&plan.jobs, plan.workers), 1, 1},
        .block = {(uint32_t)settings->warps * WARP, 1, 1},
        .shared_bytes = (uint32_t)plan.shared_bytes,
        .dependent = true,
    };
    if (plan.jobs.shared > 0)
        launch->steps[launch->step_count++] = ksi_gemm_adding_step(&p->schedule, &plan.jobs, 1);
}

const ksi_kernel_spec ksi_gemm_vector = {
    .name = "vector",
    .source = "gemm/vector/gemm.cu",
    .entry = "gemm",
    .parameters = parameters,
    .hints = hints,
    .settings_size = sizeof(vector_settings),
    .why_not_problem = why_not_problem,
    .why_illegal = why_illegal,
    .suggest = suggest,
    .model = &ksi_vector_model,
    .workspace_bytes = workspace_bytes,
    .build = build,
    .launch = launch,
};
