/* Graphs in which each node follows the one before, as work does on a stream. Private to lib/cuda.
 *
 * They are built node by node. While a stream is being captured, cudaDeviceSynchronize() fails on
 * all of the host's threads. */
#pragma once

#include "cuda/contexts.h"
#include "cuda/kernel.h"

typedef struct ksi_chain {
    CUgraph graph;
    CUstream stream; /* an idle one, on which to capture cuBLASLt, whose kernels are not known */
    CUgraphNode last;
    bool ends_in_trigger; /* only then does a launch overlap, as in a host's capture */
} ksi_chain;

ks_status ksi_chain_add_launch(ksi_chain *chain, const ksi_kernel *kernel, ksi_launch *launch);
ks_status ksi_chain_add_event(ksi_chain *chain, CUevent event);
