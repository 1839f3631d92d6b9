#include "cuda/graph.h"

#include "cuda/steps.h"

static ks_status append(ksi_chain *chain, CUgraphNode node, bool overlaps)
{
    CUgraphEdgeData edge = {0};
    if (overlaps) {
        edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
        edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    }
    if (chain->last)
        KSI_TRY(KSI_CU(GraphAddDependencies, chain->graph, &chain->last, &node, &edge, 1));
    chain->last = node;
    chain->ends_in_trigger = false;
    return KS_OK;
}

static ks_status add_step(void *target, CUkernel kernel, CUlaunchConfig *config, void **arguments)
{
    ksi_chain *chain = target;
    CUfunction function;
    KSI_TRY(KSI_CU(KernelGetFunction, &function, kernel));
    const CUDA_KERNEL_NODE_PARAMS params = {
        .func = function,
        .gridDimX = config->gridDimX,
        .gridDimY = config->gridDimY,
        .gridDimZ = config->gridDimZ,
        .blockDimX = config->blockDimX,
        .blockDimY = config->blockDimY,
        .blockDimZ = config->blockDimZ,
        .sharedMemBytes = config->sharedMemBytes,
        .kernelParams = arguments,
    };
    CUgraphNode node;
    KSI_TRY(KSI_CU(GraphAddKernelNode, &node, chain->graph, NULL, 0, &params));

    bool overlaps = false; /* in a graph, that belongs to the edge */
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            overlaps = true;
        else
            KSI_TRY(KSI_CU(GraphKernelNodeSetAttribute, node, attribute->id, &attribute->value));
    }
    return append(chain, node, overlaps);
}

static ks_status launch_and_find_end(ksi_chain *chain, const ksi_kernel *kernel, ksi_launch *launch)
{
    KSI_TRY(ksi_kernel_launch(kernel, launch, chain->stream));
    CUstreamCaptureStatus capture;
    const CUgraphNode *ends;
    const CUgraphEdgeData *edges;
    size_t count;
    KSI_TRY(
        KSI_CU(StreamGetCaptureInfo, chain->stream, &capture, NULL, NULL, &ends, &edges, &count));
    if (count != 1)
        return ksi_fail(KS_ERROR_CUDA, "cuBLASLt's work ends in %zu nodes of a graph, not one",
                        count);
    chain->last = ends[0];
    chain->ends_in_trigger = false; /* it may not even be a kernel */
    return KS_OK;
}

static ks_status capture_launch(ksi_chain *chain, const ksi_kernel *kernel, ksi_launch *launch)
{
    KSI_TRY(KSI_CU(StreamBeginCaptureToGraph, chain->stream, chain->graph, &chain->last, NULL,
                   chain->last != NULL, CU_STREAM_CAPTURE_MODE_RELAXED));
    ks_status status = launch_and_find_end(chain, kernel, launch);
    CUgraph same;
    CUresult ended = ksi_cu.StreamEndCapture(chain->stream, &same);
    return status != KS_OK ? status : ksi_driver_check(ended, "cuStreamEndCapture");
}

ks_status ksi_chain_add_launch(ksi_chain *chain, const ksi_kernel *kernel, ksi_launch *launch)
{
    if (kernel->cublaslt)
        return capture_launch(chain, kernel, launch);
    KSI_TRY(ksi_submit_steps(kernel, launch, chain->ends_in_trigger, add_step, chain));
    chain->ends_in_trigger = ksi_ends_in_trigger(launch);
    return KS_OK;
}

ks_status ksi_chain_add_event(ksi_chain *chain, CUevent event)
{
    CUgraphNode node;
    KSI_TRY(KSI_CU(GraphAddEventRecordNode, &node, chain->graph, NULL, 0, event));
    return append(chain, node, false);
}
