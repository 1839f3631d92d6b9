#include "cuda/constants.h"

#include <stdlib.h>
#include <string.h>

#include "cuda/contexts.h"

enum { CONTEXTS_KEPT = 16 }; /* one that is forgotten is filled again, with the same bytes */

struct ksi_constants {
    CUlibrary library;
    _Atomic uint64_t filled[CONTEXTS_KEPT]; /* 1 + a context's id, which is never used again */
    atomic_size_t fills;
    size_t count;
    ksi_constant items[]; /* followed by their names and data */
};

ks_status ksi_constants_create(CUlibrary library, const ksi_build *build, ksi_constants **constants)
{
    size_t count = build->constant_count, size = sizeof **constants;
    for (const ksi_constant *each = build->constants; each < build->constants + count; each++)
        size += sizeof *each + strlen(each->name) + 1 + each->size;
    ksi_constants *made = *constants = calloc(1, size);
    if (!made)
        return ksi_out_of_memory();
    made->library = library;
    made->count = count;
    char *name = (char *)(made->items + count);
    for (size_t i = 0; i < count; i++) {
        const ksi_constant *given = &build->constants[i];
        char *data = stpcpy(name, given->name) + 1;
        made->items[i] = (ksi_constant){name, data, given->size, given->is_optional};
        name = mempcpy(data, given->data, given->size);
    }
    return KS_OK;
}

static ks_status upload_one(CUlibrary library, const ksi_constant *constant, CUstream stream)
{
    CUdeviceptr address;
    size_t size;
    CUresult result = ksi_cu.LibraryGetGlobal(&address, &size, library, constant->name);
    if (result == CUDA_ERROR_NOT_FOUND && constant->is_optional)
        return KS_OK;
    if (result == CUDA_ERROR_NOT_FOUND)
        return ksi_fail(KS_ERROR_ILLEGAL, "the kernel has no __constant__ variable %s",
                        constant->name);
    KSI_TRY(ksi_driver_check(result, "cuLibraryGetGlobal"));
    if (constant->size > size)
        return ksi_fail(KS_ERROR_ILLEGAL, "the __constant__ variable %s holds %zu bytes, not %zu",
                        constant->name, size, constant->size);
    return KSI_CU(MemcpyHtoDAsync, address, constant->data, constant->size, stream);
}

/* On a stream of its own: the default stream would wait for the host's, or break their capture. */
static ks_status upload_all(const ksi_constants *constants)
{
    CUstream stream;
    KSI_TRY(KSI_CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    ks_status status = KS_OK;
    for (size_t i = 0; status == KS_OK && i < constants->count; i++)
        status = upload_one(constants->library, &constants->items[i], stream);
    CUresult drained = ksi_cu.StreamSynchronize(stream);
    ksi_cu.StreamDestroy(stream);
    return status != KS_OK ? status : ksi_driver_check(drained, "cuStreamSynchronize");
}

ks_status ksi_constants_fill(ksi_constants *constants, CUstream stream)
{
    CUcontext context;
    unsigned long long id;
    /* Even asking about the legacy stream fails while a blocking stream is being captured. */
    KSI_TRY(ksi_is_default_stream(stream) ? KSI_CU(CtxGetCurrent, &context)
                                          : KSI_CU(StreamGetCtx, stream, &context));
    KSI_TRY(KSI_CU(CtxGetId, context, &id));
    for (size_t i = 0; i < CONTEXTS_KEPT; i++)
        if (constants->filled[i] == 1 + id)
            return KS_OK;

    KSI_TRY(KSI_CU(CtxPushCurrent, context));
    ksi_gpu_scope scope = ksi_gpu_relax_capture();
    scope.pushed = true;
    ks_status status = upload_all(constants);
    ksi_gpu_leave(&scope);
    if (status == KS_OK)
        constants->filled[constants->fills++ % CONTEXTS_KEPT] = 1 + id;
    return status;
}
