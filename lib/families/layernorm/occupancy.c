/* What a mapping takes of an SM. */
#include "base/numbers.h"
#include "families/layernorm/layernorm.h"

int ksi_layernorm_registers(const ks_device_info *device, const layernorm_shape *shape,
                            const layernorm_mapping *mapping)
{
    if (device->capability >= SPILLING_CAPABILITY)
        return MOST_REGISTERS;
    enum { VECTOR = NORM_VECTOR_BYTES / 4 };
    int weight = shape->width * ksi_dtypes[shape->weight_dtype].size / 4;
    int weights = shape->has_scale + shape->has_bias;
    int each = (1 + shape->has_residual) * VECTOR;
    bool on_tensor_cores = shape->dtype != KS_F32 && mapping->team.threads >= WARP;
    int widened = mapping->vectors > 4 && !on_tensor_cores ? weights : 0;
    if (shape->scaling == SCALING_ROW) /* the normalized row waits in fp32 */
        each = (int)ksi_max(each, shape->width + widened);
    int data = mapping->vectors * (each + (mapping->preload ? weights * weight : 0));
    if (!mapping->preload) /* the weights of two vectors, where they are wider than these */
        data += 2 * weights * (weight - VECTOR);
    int working = mapping->vectors == 1 && !mapping->preload ? 28 : mapping->vectors <= 8 ? 32 : 48;
    working +=
        (shape->aligned ? 0 : 8 + 2 * mapping->vectors) + (mapping->team.rounds > 1 ? 24 : 0);
    working += (shape->scaling == SCALING_BLOCK ? 8 : 0) + (shape->ragged ? 16 : 0);
    if (device->capability < 90 && mapping->vectors > 4) /* older GPUs would spill one or two */
        working += 8;
    return (int)ksi_min(ksi_round_up(data + working, 8), MOST_REGISTERS);
}

int64_t ksi_layernorm_resident_blocks(const ks_device_info *device, const layernorm_shape *shape,
                                      const layernorm_mapping *mapping)
{
    return (int64_t)device->sm_count *
           ksi_norm_blocks_that_fit(device, mapping->team.threads * mapping->rows_per_block,
                                    ksi_layernorm_registers(device, shape, mapping));
}
