/* What measuring needs of the driver: memory, a stream of our own, and timed graphs. Call these
 * between ksi_gpu_enter() and ksi_gpu_leave(). */
#pragma once

#include "cuda/kernel.h"

/* Does not wait for the default stream, nor that for it. */
typedef struct ksi_stream ksi_stream;

ks_status ksi_stream_create(ksi_stream **stream);
void ksi_stream_destroy(ksi_stream *stream);
ks_status ksi_stream_wait(ksi_stream *stream);

ks_status ksi_stream_launch(ksi_stream *stream, const ksi_kernel *kernel, ksi_launch *launch);

/* Aligned to 256 bytes. */
ks_status ksi_memory_allocate(size_t size, char **memory);
void ksi_memory_free(void *memory);

ks_status ksi_memory_set(ksi_stream *stream, void *to, unsigned char byte, size_t size);
ks_status ksi_memory_copy(ksi_stream *stream, void *to, const void *from, size_t size);

/* These two return when the copy is done. */
ks_status ksi_memory_upload(ksi_stream *stream, void *to, const void *from_host, size_t size);
ks_status ksi_memory_download(ksi_stream *stream, void *to_host, const void *from, size_t size);

/* A pair of events. Starts as {0}. */
typedef struct ksi_stopwatch {
    struct CUevent_st *start, *stop;
} ksi_stopwatch;

ks_status ksi_stopwatch_create(ksi_stopwatch *stopwatch);
void ksi_stopwatch_destroy(ksi_stopwatch *stopwatch);

/* Records one of its events. In a graph, it is recorded anew by each replay. */
ks_status ksi_stream_mark(ksi_stream *stream, struct CUevent_st *event);

/* Once the stream has drained. */
ks_status ksi_stopwatch_read(const ksi_stopwatch *stopwatch, double *microseconds);

typedef struct CUgraphExec_st ksi_graph;

/* Makes a graph of the launches and marks that `enqueue` puts on the stream. The caller destroys
 * it, even after a failure. */
ks_status ksi_graph_record(ksi_stream *stream, ks_status (*enqueue)(void *user), void *user,
                           ksi_graph **graph);
ks_status ksi_graph_launch(ksi_graph *graph, ksi_stream *stream);
void ksi_graph_destroy(ksi_graph *graph);
