/* What a warm launch costs the host in each of several builds of the library, which take turns:
 *
 *     bench_warm_launch old/libkernelselect.so.1 new/libkernelselect.so.1
 */
#include <dlfcn.h>

#include "base/numbers.h"
#include "cuda/driver.h"
#include "runtime.h"

enum { ROUNDS = 301, BURST = 100, MOST_BUILDS = 4, ARRAY_BYTES = 4 << 20 };

typedef struct build {
    __typeof__(ks_gemm) *gemm;
    __typeof__(ks_layernorm) *layernorm;
    __typeof__(ks_last_error) *last_error;
    ks_context *context;
} build;

static CUstream stream;

static void check(const build *library, ks_status status)
{
    MUST(status == KS_OK ? KS_OK : ksi_fail(status, "%s", library->last_error()));
}

static build open_build(const char *path)
{
    void *file = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    MUST(file ? KS_OK : ksi_fail(KS_ERROR_IO, "%s", dlerror()));
#define FUNCTION(name) ((__typeof__(name) *)dlsym(file, #name))
    build library = {FUNCTION(ks_gemm), FUNCTION(ks_layernorm), FUNCTION(ks_last_error), NULL};
    check(&library, FUNCTION(ks_context_create)(NULL, &library.context));
    return library;
}

static ks_gemm_args product = {KS_GEMM_ARGS_INIT, .m = 16,          .n = 1024,
                               .k = 1024,         .dtype = KS_BF16, .layout = KS_LAYOUT_NT};
static ks_layernorm_args norm = {KS_LAYERNORM_ARGS_INIT, .rows = 16, .cols = 1024,
                                 .dtype = KS_BF16};

/* The structs end where those of release 1.0 do, so that every build takes the same ones. */
static void set_arguments(void)
{
    char *memory;
    MUST(KSI_CU(MemAlloc, (CUdeviceptr *)&memory, 3 * (size_t)ARRAY_BYTES));
    product.a = norm.x = memory;
    product.b = norm.scale = memory + ARRAY_BYTES;
    product.d = norm.y = memory + 2 * (size_t)ARRAY_BYTES;
    product.struct_size = offsetof(ks_gemm_args, up);
    norm.struct_size = offsetof(ks_layernorm_args, group_rows);
}

static ks_status launch_gemm(const build *library)
{
    return library->gemm(library->context, &product, stream);
}

static ks_status launch_layernorm(const build *library)
{
    return library->layernorm(library->context, &norm, stream);
}

/* An address returns only after thousands of others, when nothing of it is remembered. */
static size_t next_offset(void)
{
    static size_t offset;
    return offset = (offset + 256) % (ARRAY_BYTES / 2);
}

static ks_status launch_gemm_on_fresh_buffers(const build *library)
{
    ks_gemm_args fresh = product;
    size_t offset = next_offset();
    fresh.a = (const char *)product.a + offset;
    fresh.d = (char *)product.d + offset;
    return library->gemm(library->context, &fresh, stream);
}

static ks_status launch_layernorm_on_fresh_buffers(const build *library)
{
    ks_layernorm_args fresh = norm;
    size_t offset = next_offset();
    fresh.x = (const char *)norm.x + offset;
    fresh.y = (char *)norm.y + offset;
    return library->layernorm(library->context, &fresh, stream);
}

/* Bursts are short enough never to fill the stream's queue. */
static void race(const char *name, ks_status (*launch)(const build *), const build *builds,
                 int count)
{
    double nanoseconds[MOST_BUILDS][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < count; turn++) {
            int who = (round + turn) % count;
            double start = ksi_now();
            for (int i = 0; i < BURST; i++)
                check(&builds[who], launch(&builds[who]));
            nanoseconds[who][round] = 1e9 * (ksi_now() - start) / BURST;
            MUST(KSI_CU(StreamSynchronize, stream));
        }
    }
    printf("%-28s", name);
    for (int who = 0; who < count; who++)
        printf(" %6.0f ns", ksi_quantile(nanoseconds[who], ROUNDS, 0.5));
    printf("\n");
}

int main(int argc, char **argv)
{
    int count = argc - 1;
    if (count < 1 || count > MOST_BUILDS) {
        fprintf(stderr, "usage: %s LIBRARY... (at most %d)\n", argv[0], MOST_BUILDS);
        return 2;
    }
    CUcontext primary;
    MUST(ksi_driver_open_for_measuring());
    MUST(KSI_CU(DevicePrimaryCtxRetain, &primary, 0));
    MUST(KSI_CU(CtxPushCurrent, primary));
    MUST(KSI_CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    set_arguments();

    build builds[MOST_BUILDS];
    for (int i = 0; i < count; i++)
        builds[i] = open_build(argv[1 + i]);
    race("ks_gemm", launch_gemm, builds, count);
    race("ks_layernorm", launch_layernorm, builds, count);
    race("ks_gemm, fresh buffers", launch_gemm_on_fresh_buffers, builds, count);
    race("ks_layernorm, fresh buffers", launch_layernorm_on_fresh_buffers, builds, count);
    return 0;
}
