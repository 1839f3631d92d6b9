/* Each kernel is a range of its own, so launch gaps are not counted. The passes are replayed by our
 * caller, not by CUPTI, which would save and restore all of the host's GPU memory around each and
 * leave every pass but the first with a warm cache.
 *
 * Starting the profiler takes 0.2 s, so it stays enabled from one profile to the next. That slows
 * every kernel of its CUDA context, so it has a context of its own, in which nothing is timed. */
#include "cuda/counters.h"

#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/threads.h"
#include "cuda/contexts.h"
#include "cuda/counter_sets.h"
#include "cuda/libraries.h"

enum { MOST_METRICS = 256, MOST_PASSES = 1024 };

#define FUNCTIONS(X)                                                                               \
    X(DeviceGetChipName)                                                                           \
    X(GetResultString)                                                                             \
    X(ProfilerGetCounterAvailability)                                                              \
    X(ProfilerHostConfigAddMetrics)                                                                \
    X(ProfilerHostDeinitialize)                                                                    \
    X(ProfilerHostEvaluateToGpuValues)                                                             \
    X(ProfilerHostGetConfigImage)                                                                  \
    X(ProfilerHostGetConfigImageSize)                                                              \
    X(ProfilerHostGetNumOfPasses)                                                                  \
    X(ProfilerHostInitialize)                                                                      \
    X(ProfilerInitialize)                                                                          \
    X(RangeProfilerCounterDataImageInitialize)                                                     \
    X(RangeProfilerDecodeData)                                                                     \
    X(RangeProfilerDisable)                                                                        \
    X(RangeProfilerEnable)                                                                         \
    X(RangeProfilerGetCounterDataInfo)                                                             \
    X(RangeProfilerGetCounterDataSize)                                                             \
    X(RangeProfilerSetConfig)                                                                      \
    X(RangeProfilerStart)                                                                          \
    X(RangeProfilerStop)

static struct {
#define DECLARE(name) __typeof__(cupti##name) *(name);
    FUNCTIONS(DECLARE)
    bool loaded;
} cupti;

/* CUPTI makes no promise about threads. */
static ksi_mutex cupti_lock;

static ksi_counters *holder; /* of the GPU's counters; guarded by the lock */

#define CUPTI(name, params) check(cupti.name(params), "cupti" #name)

/* Points `variable` to the argument of a call, as ending with its `last` field of CUDA 12.8. The
 * headers' own sizes grow, and a CUPTI older than they are refuses them. That of CUDA 13.5 writes
 * to its newer fields whatever the size says, so there is room for those. */
#define PARAMS(type, last, variable, ...)                                                          \
    struct {                                                                                       \
        CUpti_##type##_Params known;                                                               \
        char room[256];                                                                            \
    } variable##_with_room = {                                                                     \
        .known = {.structSize = CUPTI_PROFILER_STRUCT_SIZE(CUpti_##type##_Params, last),           \
                  __VA_ARGS__}};                                                                   \
    CUpti_##type##_Params *const variable = &variable##_with_room.known

struct ksi_counters {
    char *list; /* the user's own names point into it */
    const char *names[MOST_METRICS];
    bool optional[MOST_METRICS]; /* named only through a set */
    double values[MOST_METRICS];
    size_t count;

    CUpti_Profiler_Host_Object *host;
    uint8_t *availability;    /* which counters this GPU lets us read; `host` may point to it */
    uint8_t *schedule, *data; /* which counters each pass reads, and what it read */
    size_t schedule_size, data_size;

    /* While it is the holder. */
    CUcontext context;
    ksi_stream *stream;
    CUpti_RangeProfiler_Object *profiler;
};

static const char *way_out(CUptiResult result)
{
    switch (result) {
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
        return "; only administrators may read them here, unless the driver is loaded with "
               "NVreg_RestrictProfilingToAdminUsers=0";
    case CUPTI_ERROR_HARDWARE_BUSY:
    case CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED:
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
        return "; another profiler or a monitor such as DCGM holds them";
    default:
        return "";
    }
}

static ks_status check(CUptiResult result, const char *call)
{
    if (result == CUPTI_SUCCESS)
        return KS_OK;
    const char *cause = "an unknown error";
    cupti.GetResultString(result, &cause);
    return ksi_fail(KS_ERROR_UNAVAILABLE, "the GPU's counters cannot be read: %s gave %s%s", call,
                    cause, way_out(result));
}

static ks_status open_cupti(void)
{
    if (cupti.loaded)
        return KS_OK;
    /* CUPTI loads its companions with RTLD_DEEPBIND, for which these sanitizers end the process. */
    if (dlsym(RTLD_DEFAULT, "__asan_init") || dlsym(RTLD_DEFAULT, "__tsan_init"))
        return ksi_fail(KS_ERROR_UNAVAILABLE, "CUPTI does not work in a process under a sanitizer");
    void *library;
    KSI_TRY(ksi_library_open("cupti", &library));
    ksi_library_open_companion(library, "libnvperf_host.so");
    ksi_library_open_companion(library, "libnvperf_target.so");
#define RESOLVE(name) KSI_TRY(ksi_library_symbol(library, "cupti" #name, &cupti.name));
    FUNCTIONS(RESOLVE)
    cupti.loaded = true;
    return KS_OK;
}

static ks_status open_host(ksi_counters *counters, const char *chip)
{
    PARAMS(Profiler_Host_Initialize, pHostObject, host,
           .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER, .pChipName = chip,
           .pCounterAvailabilityImage = counters->availability);
    KSI_TRY(CUPTI(ProfilerHostInitialize, host));
    counters->host = host->pHostObject;
    return KS_OK;
}

static void close_host(ksi_counters *counters)
{
    PARAMS(Profiler_Host_Deinitialize, pHostObject, host, .pHostObject = counters->host);
    if (counters->host)
        cupti.ProfilerHostDeinitialize(host);
    free(counters->schedule);
    counters->host = NULL;
    counters->schedule = NULL;
}

static ks_status add_metrics(ksi_counters *counters, size_t first, size_t count)
{
    PARAMS(Profiler_Host_ConfigAddMetrics, numMetrics, add, .pHostObject = counters->host,
           .ppMetricNames = &counters->names[first], .numMetrics = count);
    return CUPTI(ProfilerHostConfigAddMetrics, add);
}

/* One by one, to know which is refused. */
static ks_status drop_unknown_metrics(ksi_counters *counters, const char *chip)
{
    for (size_t i = 0; i < counters->count;) {
        if (add_metrics(counters, i, 1) == KS_OK) {
            i++;
            continue;
        }
        if (!counters->optional[i])
            return ksi_fail(KS_ERROR_ARGUMENT,
                            "CUPTI has no metric \"%s\" for %s: give a whole name, such as "
                            "dram__bytes_read.sum, or one of the sets " KSI_COUNTER_SET_NAMES,
                            counters->names[i], chip);
        ksi_log(KS_LOG_INFO, "%s has no counter %s", chip, counters->names[i]);
        counters->count--;
        counters->names[i] = counters->names[counters->count];
        counters->optional[i] = counters->optional[counters->count];
    }
    return KS_OK;
}

static ks_status take_schedule(ksi_counters *counters)
{
    PARAMS(Profiler_Host_GetConfigImageSize, configImageSize, size, .pHostObject = counters->host);
    KSI_TRY(CUPTI(ProfilerHostGetConfigImageSize, size));
    counters->schedule_size = size->configImageSize;
    counters->schedule = malloc(size->configImageSize);
    if (!counters->schedule)
        return ksi_out_of_memory();
    PARAMS(Profiler_Host_GetConfigImage, pConfigImage, image, .pHostObject = counters->host,
           .configImageSize = size->configImageSize, .pConfigImage = counters->schedule);
    KSI_TRY(CUPTI(ProfilerHostGetConfigImage, image));

    PARAMS(Profiler_Host_GetNumOfPasses, numOfPasses, passes,
           .configImageSize = size->configImageSize, .pConfigImage = counters->schedule);
    KSI_TRY(CUPTI(ProfilerHostGetNumOfPasses, passes));
    ksi_log(KS_LOG_DEBUG, "%zu passes read %zu metrics", passes->numOfPasses, counters->count);
    return KS_OK;
}

/* Only metrics that are added in one call share passes, so the host that tried the names goes. */
static ks_status make_schedule(ksi_counters *counters, const char *chip)
{
    KSI_TRY(open_host(counters, chip));
    KSI_TRY(drop_unknown_metrics(counters, chip));
    close_host(counters);
    KSI_TRY(open_host(counters, chip));
    KSI_TRY(add_metrics(counters, 0, counters->count));
    return take_schedule(counters);
}

/* The chips of one capability have the same metrics. */
static const char *typical_chip(int32_t capability)
{
    static const struct {
        int32_t capability;
        const char *name;
    } chips[] = {{70, "GV100"}, {75, "TU102"}, {80, "GA100"},  {86, "GA102"},
                 {89, "AD102"}, {90, "GH100"}, {100, "GB100"}, {120, "GB202"}};
    for (size_t i = 0; i < KSI_COUNT(chips); i++)
        if (chips[i].capability == capability)
            return chips[i].name;
    return NULL;
}

static ks_status check_names(ksi_counters *counters, int32_t capability)
{
    const char *chip = typical_chip(capability);
    if (!chip)
        return KS_OK; /* the first profile asks the GPU itself */
    KSI_TRY(open_cupti());
    ks_status status = make_schedule(counters, chip);
    close_host(counters);
    return status;
}

static ks_status add_name(ksi_counters *counters, const char *name, bool optional)
{
    size_t i = 0;
    while (i < counters->count && strcmp(counters->names[i], name) != 0)
        i++;
    if (i == MOST_METRICS)
        return ksi_fail(KS_ERROR_LIMIT, "a profile reads at most %d metrics", MOST_METRICS);
    counters->optional[i] = optional && (i == counters->count || counters->optional[i]);
    counters->names[i] = name;
    counters->count += i == counters->count;
    return KS_OK;
}

static ks_status read_list(ksi_counters *counters, const char *list, bool *has_own_names)
{
    KSI_TRY(ksi_copy_string(list, &counters->list));
    for (char *rest = counters->list, *word; (word = strsep(&rest, ","));) {
        word = ksi_trim(word);
        const char *const *set = ksi_counter_set(word);
        for (const char *const *member = set; member && *member; member++)
            KSI_TRY(add_name(counters, *member, true));
        if (set || !*word)
            continue;
        if (!strstr(word, "__"))
            return ksi_fail(
                KS_ERROR_ARGUMENT,
                "\"%s\" is neither a CUPTI metric nor one of the sets " KSI_COUNTER_SET_NAMES,
                word);
        KSI_TRY(add_name(counters, word, false));
        *has_own_names = true;
    }
    return counters->count > 0 ? KS_OK
                               : ksi_fail(KS_ERROR_ARGUMENT, "the list of counters is empty");
}

static ks_status fill_counters(ksi_counters *counters, const ks_device *device, const char *list)
{
    bool has_own_names = false;
    KSI_TRY(read_list(counters, list, &has_own_names));
    if (!has_own_names)
        return KS_OK;
    ksi_lock(&cupti_lock);
    ks_status status = check_names(counters, device->info.capability);
    ksi_unlock(&cupti_lock);
    if (status != KS_ERROR_UNAVAILABLE)
        return status;
    ksi_log(KS_LOG_WARNING, "the names of the counters were not checked: %s", ks_last_error());
    return KS_OK;
}

ks_status ksi_counters_create(const ks_device *device, const char *list, ksi_counters **counters)
{
    *counters = calloc(1, sizeof **counters);
    if (!*counters)
        return ksi_out_of_memory();
    ks_status status = fill_counters(*counters, device, list);
    if (status != KS_OK) {
        ksi_counters_destroy(*counters);
        *counters = NULL;
    }
    return status;
}

static void release_holder(void)
{
    if (!holder)
        return;
    if (ksi_cu.CtxPushCurrent(holder->context) == CUDA_SUCCESS) {
        PARAMS(RangeProfiler_Disable, pRangeProfilerObject, disable,
               .pRangeProfilerObject = holder->profiler);
        if (holder->profiler)
            cupti.RangeProfilerDisable(disable);
        ksi_stream_destroy(holder->stream);
        ksi_context_pop(true);
    }
    ksi_cu.CtxDestroy(holder->context);
    holder->profiler = NULL;
    holder->stream = NULL;
    holder = NULL;
}

void ksi_counters_release(ksi_counters *counters)
{
    ksi_lock(&cupti_lock);
    if (holder == counters)
        release_holder();
    ksi_unlock(&cupti_lock);
}

void ksi_counters_destroy(ksi_counters *counters)
{
    if (!counters)
        return;
    ksi_counters_release(counters);
    ksi_lock(&cupti_lock);
    close_host(counters);
    ksi_unlock(&cupti_lock);
    free(counters->availability);
    free(counters->data);
    free(counters->list);
    free(counters);
}

size_t ksi_counters_count(const ksi_counters *counters)
{
    return counters->count;
}

const char *ksi_counters_name(const ksi_counters *counters, size_t index)
{
    return counters->names[index];
}

static ks_status read_availability(ksi_counters *counters, const ksi_gpu *gpu)
{
    PARAMS(Profiler_GetCounterAvailability, pCounterAvailabilityImage, available,
           .ctx = gpu->context);
    KSI_TRY(CUPTI(ProfilerGetCounterAvailability, available));
    free(counters->availability);
    counters->availability = malloc(available->counterAvailabilityImageSize);
    available->pCounterAvailabilityImage = counters->availability;
    return counters->availability ? CUPTI(ProfilerGetCounterAvailability, available)
                                  : ksi_out_of_memory();
}

static ks_status schedule_for_gpu(ksi_counters *counters, const ksi_gpu *gpu)
{
    PARAMS(Profiler_Initialize, pPriv, profiler);
    PARAMS(Device_GetChipName, pChipName, chip, .deviceIndex = (size_t)gpu->device->info.ordinal);
    KSI_TRY(open_cupti());
    KSI_TRY(CUPTI(ProfilerInitialize, profiler));
    KSI_TRY(CUPTI(DeviceGetChipName, chip));
    KSI_TRY(read_availability(counters, gpu));
    return make_schedule(counters, chip->pChipName);
}

static ks_status make_room(ksi_counters *counters, size_t ranges)
{
    CUpti_RangeProfiler_Object *profiler = counters->profiler;
    PARAMS(RangeProfiler_GetCounterDataSize, counterDataSize, size,
           .pRangeProfilerObject = profiler, .pMetricNames = counters->names,
           .numMetrics = counters->count, .maxNumOfRanges = ranges,
           .maxNumRangeTreeNodes = (uint32_t)ranges);
    KSI_TRY(CUPTI(RangeProfilerGetCounterDataSize, size));
    free(counters->data);
    counters->data_size = size->counterDataSize;
    counters->data = calloc(1, size->counterDataSize);
    PARAMS(RangeProfiler_CounterDataImage_Initialize, pCounterData, image,
           .pRangeProfilerObject = profiler, .counterDataSize = size->counterDataSize,
           .pCounterData = counters->data);
    return counters->data ? CUPTI(RangeProfilerCounterDataImageInitialize, image)
                          : ksi_out_of_memory();
}

static ks_status run_passes(ksi_counters *counters, const ksi_profiled_work *work)
{
    CUpti_RangeProfiler_Object *profiler = counters->profiler;
    PARAMS(RangeProfiler_Start, pRangeProfilerObject, start, .pRangeProfilerObject = profiler);
    PARAMS(RangeProfiler_Stop, isAllPassSubmitted, stop, .pRangeProfilerObject = profiler);
    PARAMS(RangeProfiler_DecodeData, numOfRangeDropped, decode, .pRangeProfilerObject = profiler);
    for (int pass = 0; !stop->isAllPassSubmitted && pass < MOST_PASSES; pass++) {
        KSI_TRY(work->prepare(work->user, counters->stream));
        KSI_TRY(CUPTI(RangeProfilerStart, start));
        ks_status status = work->run(work->user, counters->stream);
        CUptiResult stopped = cupti.RangeProfilerStop(stop);
        KSI_TRY(status);
        KSI_TRY(check(stopped, "cuptiRangeProfilerStop"));
    }
    return CUPTI(RangeProfilerDecodeData, decode);
}

static ks_status run_cycle(ksi_counters *counters, const ksi_profiled_work *work)
{
    size_t ranges = work->kernel_count + 1; /* one to spare, so that an extra kernel is noticed */
    KSI_TRY(make_room(counters, ranges));
    PARAMS(RangeProfiler_SetConfig, targetNestingLevel, config,
           .pRangeProfilerObject = counters->profiler, .configSize = counters->schedule_size,
           .pConfig = counters->schedule, .counterDataImageSize = counters->data_size,
           .pCounterDataImage = counters->data, .range = CUPTI_AutoRange,
           .replayMode = CUPTI_UserReplay, .maxRangesPerPass = ranges, .numNestingLevels = 1,
           .minNestingLevel = 1, .targetNestingLevel = 1);
    KSI_TRY(CUPTI(RangeProfilerSetConfig, config));
    KSI_TRY(run_passes(counters, work));

    PARAMS(RangeProfiler_GetCounterDataInfo, numTotalRanges, info,
           .pCounterDataImage = counters->data, .counterDataImageSize = counters->data_size);
    KSI_TRY(CUPTI(RangeProfilerGetCounterDataInfo, info));
    if (info->numTotalRanges != work->kernel_count)
        return ksi_fail(
            KS_ERROR_UNAVAILABLE,
            "the GPU's counters cannot be read: the profiler saw %zu kernels instead of %zu",
            info->numTotalRanges, work->kernel_count);
    return KS_OK;
}

static ks_status become_holder(ksi_counters *counters, const ksi_gpu *gpu)
{
    KSI_TRY(ksi_driver_open_for_measuring());
    if (KSI_CU(CtxCreate, &counters->context, 0, gpu->handle) != KS_OK)
        return ksi_fail_in(KS_ERROR_UNAVAILABLE, "the profiler cannot have a CUDA context");
    holder = counters;
    PARAMS(RangeProfiler_Enable, pRangeProfilerObject, enable, .ctx = counters->context);
    ks_status status = ksi_stream_create(&counters->stream);
    if (status == KS_OK)
        status = CUPTI(RangeProfilerEnable, enable);
    counters->profiler = enable->pRangeProfilerObject;
    ksi_context_pop(true); /* creating it made it current */
    return status;
}

static ks_status collect(ksi_counters *counters, const ksi_gpu *gpu, const ksi_profiled_work *work)
{
    ks_status status = counters->host ? KS_OK : schedule_for_gpu(counters, gpu);
    if (status != KS_OK) {
        close_host(counters);
        return status;
    }
    if (holder != counters)
        KSI_TRY(become_holder(counters, gpu));
    KSI_TRY(KSI_CU(CtxPushCurrent, counters->context));
    status = run_cycle(counters, work);
    ksi_context_pop(true);
    return status;
}

ks_status ksi_counters_collect(ksi_counters *counters, ksi_gpu *gpu, const ksi_profiled_work *work)
{
    ksi_lock(&cupti_lock);
    if (holder != counters)
        release_holder();
    ks_status status = collect(counters, gpu, work);
    if (status != KS_OK)
        release_holder();
    ksi_unlock(&cupti_lock);
    return status;
}

ks_status ksi_counters_read(ksi_counters *counters, size_t kernel, const double **values)
{
    PARAMS(Profiler_Host_EvaluateToGpuValues, pMetricValues, evaluate,
           .pHostObject = counters->host, .pCounterDataImage = counters->data,
           .counterDataImageSize = counters->data_size, .rangeIndex = kernel,
           .ppMetricNames = counters->names, .numMetrics = counters->count,
           .pMetricValues = counters->values);
    *values = counters->values;
    ksi_lock(&cupti_lock);
    ks_status status = CUPTI(ProfilerHostEvaluateToGpuValues, evaluate);
    ksi_unlock(&cupti_lock);
    return status;
}
