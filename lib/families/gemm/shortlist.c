#include "base/ranking.h"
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
    for (size_t i = 0; i < list->count; i++)
        if (list->times_us[i] == time_us) /* the same again, or its mirror image */
            return;
    KSI_RANK(list->best, list->times_us, list->count, GEMM_SHORTLIST, *tiling, time_us);
}
