#include "cuda/stream.h"

#include <stdlib.h>

#include "cuda/graph.h"

struct ksi_stream {
    CUstream handle;
    ksi_chain *recording; /* if not NULL, takes the launches and marks */
};

ks_status ksi_stream_create(ksi_stream **stream)
{
    CUstream handle;
    KSI_TRY(ksi_driver_open_for_measuring());
    KSI_TRY(KSI_CU(StreamCreate, &handle, CU_STREAM_NON_BLOCKING));
    *stream = malloc(sizeof **stream);
    if (!*stream) {
        ksi_cu.StreamDestroy(handle);
        return ksi_out_of_memory();
    }
    **stream = (ksi_stream){.handle = handle};
    return KS_OK;
}

void ksi_stream_destroy(ksi_stream *stream)
{
    if (stream)
        ksi_cu.StreamDestroy(stream->handle);
    free(stream);
}

ks_status ksi_stream_wait(ksi_stream *stream)
{
    return KSI_CU(StreamSynchronize, stream->handle);
}

ks_status ksi_memory_allocate(size_t size, char **memory)
{
    CUdeviceptr address;
    ks_status status = KSI_CU(MemAlloc, &address, size);
    *memory = status == KS_OK ? (char *)address : NULL;
    if (status == KS_ERROR_MEMORY)
        return ksi_fail(status, "the GPU has no room for %zu MiB of test data", size >> 20);
    return status;
}

void ksi_memory_free(void *memory)
{
    if (memory)
        ksi_cu.MemFree((CUdeviceptr)memory);
}

ks_status ksi_memory_set(ksi_stream *stream, void *to, unsigned char byte, size_t size)
{
    return KSI_CU(MemsetD8Async, (CUdeviceptr)to, byte, size, stream->handle);
}

ks_status ksi_memory_copy(ksi_stream *stream, void *to, const void *from, size_t size)
{
    return KSI_CU(MemcpyDtoDAsync, (CUdeviceptr)to, (CUdeviceptr)from, size, stream->handle);
}

ks_status ksi_memory_upload(ksi_stream *stream, void *to, const void *from_host, size_t size)
{
    KSI_TRY(KSI_CU(MemcpyHtoDAsync, (CUdeviceptr)to, from_host, size, stream->handle));
    return ksi_stream_wait(stream);
}

ks_status ksi_memory_download(ksi_stream *stream, void *to_host, const void *from, size_t size)
{
    KSI_TRY(KSI_CU(MemcpyDtoHAsync, to_host, (CUdeviceptr)from, size, stream->handle));
    return ksi_stream_wait(stream);
}

ks_status ksi_stopwatch_create(ksi_stopwatch *stopwatch)
{
    KSI_TRY(KSI_CU(EventCreate, &stopwatch->start, CU_EVENT_DEFAULT));
    return KSI_CU(EventCreate, &stopwatch->stop, CU_EVENT_DEFAULT);
}

void ksi_stopwatch_destroy(ksi_stopwatch *stopwatch)
{
    if (stopwatch->start)
        ksi_cu.EventDestroy(stopwatch->start);
    if (stopwatch->stop)
        ksi_cu.EventDestroy(stopwatch->stop);
    *stopwatch = (ksi_stopwatch){0};
}

ks_status ksi_stopwatch_read(const ksi_stopwatch *stopwatch, double *microseconds)
{
    float milliseconds;
    KSI_TRY(KSI_CU(EventElapsedTime, &milliseconds, stopwatch->start, stopwatch->stop));
    *microseconds = 1e3 * milliseconds;
    return KS_OK;
}

ks_status ksi_stream_launch(ksi_stream *stream, const ksi_kernel *kernel, ksi_launch *launch)
{
    return stream->recording ? ksi_chain_add_launch(stream->recording, kernel, launch)
                             : ksi_kernel_launch(kernel, launch, stream->handle);
}

ks_status ksi_stream_mark(ksi_stream *stream, CUevent event)
{
    return stream->recording ? ksi_chain_add_event(stream->recording, event)
                             : KSI_CU(EventRecord, event, stream->handle);
}

ks_status ksi_graph_record(ksi_stream *stream, ks_status (*enqueue)(void *user), void *user,
                           ksi_graph **graph)
{
    ksi_chain chain = {.stream = stream->handle};
    KSI_TRY(KSI_CU(GraphCreate, &chain.graph, 0));
    stream->recording = &chain;
    ks_status status = enqueue(user);
    stream->recording = NULL;
    if (status == KS_OK)
        status = KSI_CU(GraphInstantiateWithFlags, graph, chain.graph, 0);
    ksi_cu.GraphDestroy(chain.graph);
    KSI_TRY(status);

    /* Left to the first launch, the upload would hold up the shortest kernels. */
    return KSI_CU(GraphUpload, *graph, stream->handle);
}

ks_status ksi_graph_launch(ksi_graph *graph, ksi_stream *stream)
{
    return KSI_CU(GraphLaunch, graph, stream->handle);
}

void ksi_graph_destroy(ksi_graph *graph)
{
    if (graph)
        ksi_cu.GraphExecDestroy(graph);
}
