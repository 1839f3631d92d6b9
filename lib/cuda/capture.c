#include "cuda/capture.h"

typedef struct capture_end {
    cuuint64_t capture_id; /* since a later capture's nodes may have the same addresses */
    CUgraphNode node;      /* NULL if the capture ends in none, or in several */
} capture_end;

static _Thread_local capture_end our_last_trigger;

bool ksi_capture_is_open(CUstream stream)
{
    CUstreamCaptureStatus status;
    return stream && stream != CU_STREAM_LEGACY && ksi_cu.StreamGetCaptureInfo &&
           ksi_cu.StreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

static capture_end end_of(CUstream stream)
{
    capture_end end = {0};
    CUstreamCaptureStatus status;
    const CUgraphNode *nodes;
    const CUgraphEdgeData *edges;
    size_t count = 0;
    CUresult result =
        ksi_cu.StreamGetCaptureInfo(stream, &status, &end.capture_id, NULL, &nodes, &edges, &count);
    if (result == CUDA_SUCCESS && count == 1)
        end.node = nodes[0];
    return end;
}

static bool overlaps_its_predecessor(CUgraphNode node)
{
    CUgraphNode from;
    CUgraphEdgeData edge = {0};
    size_t count = 1;
    return ksi_cu.GraphNodeGetDependencies(node, &from, &edge, &count) == CUDA_SUCCESS &&
           edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
}

/* The driver cannot say whether another library's kernel triggers the next one. We assume that it
 * does if it was itself launched to overlap the kernel before it. */
bool ksi_capture_ends_in_trigger(CUstream stream)
{
    capture_end end = end_of(stream);
    bool is_ours =
        end.capture_id == our_last_trigger.capture_id && end.node == our_last_trigger.node;
    return end.node && (is_ours || overlaps_its_predecessor(end.node));
}

void ksi_capture_note_trigger(CUstream stream)
{
    our_last_trigger = end_of(stream);
}
