/* Waiting for the GPU's work without holding up the host's other threads. Private to lib/cuda.
 *
 * Loading or unloading a library waits for every kernel in flight, and all launches wait with it.
 * Draining the GPU first leaves it next to nothing to wait for. cuCtxSynchronize() cannot do that,
 * as it breaks any capture on another thread. cuModuleUnload() waits, breaks nothing and lets
 * launches through, so a spare module is kept only to be unloaded. */
#pragma once

#include "cuda/contexts.h"

/* Does nothing if no spare module is loaded. */
void ksi_drain(ksi_gpu *gpu);

/* Loads `image` as the spare module, if the primary context is current. This waits as any load
 * does, so it belongs right after one. */
void ksi_prepare_next_drain(ksi_gpu *gpu, const void *image);
