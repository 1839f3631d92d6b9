#include "cuda/drain.h"

void ksi_drain(ksi_gpu *gpu)
{
    CUmodule spare = atomic_exchange(&gpu->spare_module, NULL);
    if (spare && ksi_cu.CtxPushCurrent(gpu->context) == CUDA_SUCCESS) {
        ksi_gpu_scope scope = ksi_gpu_relax_capture();
        scope.pushed = true;
        ksi_cu.ModuleUnload(spare);
        ksi_gpu_leave(&scope);
    }
}

void ksi_prepare_next_drain(ksi_gpu *gpu, const void *image)
{
    CUcontext current;
    CUmodule spare, none = NULL;
    if (ksi_cu.CtxGetCurrent(&current) == CUDA_SUCCESS && current == gpu->context &&
        ksi_cu.ModuleLoadData(&spare, image) == CUDA_SUCCESS &&
        !atomic_compare_exchange_strong(&gpu->spare_module, &none, spare))
        ksi_cu.ModuleUnload(spare);
}
