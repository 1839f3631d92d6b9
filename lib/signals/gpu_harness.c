#include "signals/gpu_harness.h"

#include "base/embedded.h"
#include "base/numbers.h"

_Static_assert(sizeof(harness_task) <= KSI_PARAMS_BYTES, "a task is one kernel argument");

/* L2 does not evict strictly by age, so reading its size only once would leave lines behind. */
static size_t zero_bytes(const ksi_harness *harness)
{
    return 2 * (size_t)harness->device->info.l2_bytes;
}

static ksi_build harness_build(void)
{
    const ksi_embedded_file *file = ksi_embedded("harness.cu");
    return (ksi_build){.name = file->name,
                       .source = file->text,
                       .source_hash = file->hash,
                       .entries = {"harness"}};
}

static void describe_launch(const harness_task *task, ksi_launch *launch)
{
    int64_t work =
        ksi_max(task->count * ksi_max(task->copies, 1), task->guard_before + task->guard_after);
    uint32_t blocks = (uint32_t)ksi_min(ksi_ceil_div(ksi_max(work, 1), HARNESS_THREADS), INT32_MAX);
    memcpy(launch->params, task, sizeof *task);
    launch->arguments = NULL;
    launch->map_count = 0;
    launch->step_count = 1;
    launch->steps[0] =
        (ksi_step){.grid = {blocks, 1, 1}, .block = {HARNESS_THREADS, 1, 1}, .persistent = true};
}

ks_status ksi_harness_run(const ksi_harness *harness, const harness_task *task)
{
    ksi_launch launch;
    describe_launch(task, &launch);
    return ksi_stream_launch(harness->stream, &harness->kernel, &launch);
}

ks_status ksi_harness_empty_cache(const ksi_harness *harness)
{
    if (harness->warm_cache)
        return KS_OK;
    return ksi_harness_run(harness, &(harness_task){.job = HARNESS_EVICT,
                                                    .data = harness->zeros,
                                                    .count = (int64_t)zero_bytes(harness)});
}

static int64_t separator_threads(const ksi_harness *harness)
{
    return (int64_t)harness->device->info.sm_count * HARNESS_THREADS;
}

ks_status ksi_harness_separate(const ksi_harness *harness)
{
    return ksi_harness_run(harness, &(harness_task){.job = HARNESS_COUNT,
                                                    .data = harness->counts,
                                                    .count = separator_threads(harness)});
}

ks_status ksi_harness_begin(ksi_harness *harness)
{
    ksi_build build = harness_build();
    return ksi_gpu_loader_start(harness->loader, &build);
}

static ks_status acquire(ksi_harness *harness)
{
    ksi_build build = harness_build();
    ksi_launch launch;
    describe_launch(&(harness_task){.job = HARNESS_COUNT}, &launch);
    KSI_TRY(ksi_gpu_loader_bind(harness->loader, &build, &launch, &harness->kernel));
    KSI_TRY(ksi_stream_create(&harness->stream));
    KSI_TRY(ksi_stopwatch_create(&harness->stopwatch));

    char *verdicts;
    KSI_TRY(ksi_memory_allocate(
        KSI_MAX_ARGUMENTS * sizeof(harness_verdict) + sizeof(harness_survey), &verdicts));
    harness->verdicts = (harness_verdict *)verdicts;
    harness->survey = (harness_survey *)(harness->verdicts + KSI_MAX_ARGUMENTS);
    size_t count_bytes = (size_t)separator_threads(harness) * sizeof(uint32_t);
    KSI_TRY(ksi_memory_allocate(count_bytes, &harness->counts));
    KSI_TRY(ksi_memory_set(harness->stream, harness->counts, 0, count_bytes));
    if (harness->warm_cache)
        return KS_OK;
    KSI_TRY(ksi_memory_allocate(zero_bytes(harness), &harness->zeros));
    return ksi_memory_set(harness->stream, harness->zeros, 0, zero_bytes(harness));
}

ks_status ksi_harness_open(ksi_harness *harness)
{
    ks_status status = harness->ready ? KS_OK : acquire(harness);
    if (status != KS_OK)
        ksi_harness_close(harness);
    harness->ready = status == KS_OK;
    return status;
}

void ksi_harness_close(ksi_harness *harness)
{
    ksi_memory_free(harness->arena);
    ksi_memory_free(harness->zeros);
    ksi_memory_free(harness->counts);
    ksi_memory_free(harness->verdicts);
    ksi_stopwatch_destroy(&harness->stopwatch);
    ksi_stream_destroy(harness->stream);
    *harness = (ksi_harness){
        .device = harness->device, .loader = harness->loader, .warm_cache = harness->warm_cache};
}

ks_status ksi_harness_reserve(ksi_harness *harness, size_t arena_bytes)
{
    if (arena_bytes <= harness->arena_bytes)
        return KS_OK;
    ksi_memory_free(harness->arena);
    harness->arena_bytes = 0;
    KSI_TRY(ksi_memory_allocate(arena_bytes, &harness->arena));
    harness->arena_bytes = arena_bytes;
    return KS_OK;
}
