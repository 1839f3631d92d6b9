#include "families/gemm/kernel.h"

const char *ksi_gemm_why_not(const gemm_kernel *kernel, const ks_device_info *device,
                             const gemm_shape *shape, const gemm_tiling *tiling)
{
    const char *reason = kernel->why_not_tile(device, shape, tiling);
    return reason ? reason : kernel->why_not_schedule(device, shape, tiling);
}

void ksi_gemm_consider(gemm_shortlist *list, const gemm_tiling *tiling)
{
    if (ksi_gemm_why_not(list->kernel, list->device, list->shape, tiling))
        return;
    double time_us = list->kernel->estimate_us(list->device, list->shape, tiling);
    if (list->count == GEMM_SHORTLIST && time_us >= list->best[GEMM_SHORTLIST - 1].time_us)
        return;

    size_t at = list->count < GEMM_SHORTLIST ? list->count++ : GEMM_SHORTLIST - 1;
    for (; at > 0 && list->best[at - 1].time_us > time_us; at--)
        list->best[at] = list->best[at - 1];
    list->best[at].tiling = *tiling;
    list->best[at].time_us = time_us;
}
