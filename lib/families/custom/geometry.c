/* A kernel's block, grid and dynamic shared memory. */
#include "base/hash.h"
#include "families/custom/family.h"

/* CUDA's limits, the same on every GPU that NVRTC serves. */
enum { MAX_THREADS = 1024 };
static const int64_t max_block[3] = {MAX_THREADS, MAX_THREADS, 64};
static const int64_t max_grid[3] = {INT32_MAX, UINT16_MAX, UINT16_MAX};

static const char *axis_text(const json_t *kernel, const char *key, size_t axis)
{
    return json_string_value(json_array_get(json_object_get(kernel, key), axis));
}

static ks_status read_axis(ksi_custom_family *custom, size_t axis, bool has_explicit_grid)
{
    static const char *const usual_names[3] = {"block_size_x", "block_size_y", "block_size_z"};
    const char *block = axis_text(custom->kernel, "block", axis);
    const char *grid = axis_text(custom->kernel, "grid", axis);
    const char *divisor = axis_text(custom->kernel, "grid_divisor", axis);
    if (!block && ksi_family_find_parameter(&custom->family, usual_names[axis]) >= 0)
        block = usual_names[axis];
    if (axis >= custom->family.size_count && divisor)
        return ksi_fail(KS_ERROR_ARGUMENT, "grid_divisor has an axis for which there is no size");
    if (!grid && !divisor && (has_explicit_grid || axis >= custom->family.size_count))
        grid = "1";

    ksi_geometry *geometry = &custom->geometry;
    KSI_TRY(ksi_custom_compile(custom, block, &geometry->uses, &geometry->block[axis]));
    KSI_TRY(ksi_custom_compile(custom, grid, &geometry->uses, &geometry->grid[axis]));
    return ksi_custom_compile(custom, divisor, &geometry->uses, &geometry->grid_divisor[axis]);
}

ks_status ksi_custom_read_geometry(ksi_custom_family *custom)
{
    bool has_explicit_grid = false;
    for (size_t axis = 0; axis < 3; axis++)
        has_explicit_grid |= axis_text(custom->kernel, "grid", axis) != NULL;
    for (size_t axis = 0; axis < 3; axis++)
        KSI_TRY(read_axis(custom, axis, has_explicit_grid));

    ksi_geometry *geometry = &custom->geometry;
    if (!geometry->block[0] && !geometry->block[1] && !geometry->block[2] &&
        !custom->callbacks.generate)
        ksi_log(KS_LOG_WARNING,
                "%s runs in blocks of one thread: call a parameter block_size_x, or give `block`",
                custom->family.name);
    return ksi_custom_compile(custom, ksi_json_string_at(custom->kernel, "shared_bytes"),
                              &geometry->uses, &geometry->shared_bytes);
}

uint64_t ksi_custom_hash_geometry(const ksi_custom_family *custom, uint64_t hash)
{
    for (size_t axis = 0; axis < 3; axis++) {
        hash = ksi_hash_optional(hash, axis_text(custom->kernel, "block", axis));
        hash = ksi_hash_optional(hash, axis_text(custom->kernel, "grid", axis));
        hash = ksi_hash_optional(hash, axis_text(custom->kernel, "grid_divisor", axis));
    }
    return ksi_hash_optional(hash, ksi_json_string_at(custom->kernel, "shared_bytes"));
}

static ks_status evaluate_or(const ksi_expression *expression, const ksi_datum *variables,
                             int64_t fallback, int64_t *value)
{
    *value = fallback;
    return expression ? ksi_expression_integer(expression, variables, value) : KS_OK;
}

static ks_status evaluate_axis(const ksi_geometry *geometry, size_t axis,
                               const ksi_datum *variables, int64_t *block, int64_t *grid)
{
    KSI_TRY(evaluate_or(geometry->block[axis], variables, 1, block));
    if (geometry->grid[axis])
        return ksi_expression_integer(geometry->grid[axis], variables, grid);
    int64_t size = variables[KSI_SLOT_SIZES + axis].integer, divisor;
    KSI_TRY(evaluate_or(geometry->grid_divisor[axis], variables, *block, &divisor));
    *grid = divisor > 0 ? size / divisor + (size % divisor != 0) : 0;
    return KS_OK;
}

ks_status ksi_custom_evaluate_geometry(const ksi_custom_family *custom, const ksi_datum *variables,
                                       ks_kernel_instance *instance)
{
    for (size_t axis = 0; axis < 3; axis++)
        KSI_TRY(evaluate_axis(&custom->geometry, axis, variables, &instance->block[axis],
                              &instance->grid[axis]));
    return evaluate_or(custom->geometry.shared_bytes, variables, 0, &instance->shared_bytes);
}

const char *ksi_fit_geometry(const ks_device *device, const ks_kernel_instance *instance,
                             ksi_step *step)
{
    *step = (ksi_step){.shared_bytes = (uint32_t)instance->shared_bytes};
    for (size_t axis = 0; axis < 3; axis++) {
        if (instance->block[axis] < 1 || instance->block[axis] > max_block[axis])
            return "a side of its block is 0, or past 1024 (64 for z)";
        if (instance->grid[axis] < 1 || instance->grid[axis] > max_grid[axis])
            return "a side of its grid is 0, or past 65535 (2^31 - 1 for x)";
        step->block[axis] = (uint32_t)instance->block[axis];
        step->grid[axis] = (uint32_t)instance->grid[axis];
    }
    if (step->block[0] * step->block[1] * step->block[2] > MAX_THREADS)
        return "its block has more than 1024 threads";
    int64_t available = device->info.shared_bytes_per_block;
    if (instance->shared_bytes < 0 || instance->shared_bytes > (available ? available : INT32_MAX))
        return "it needs more shared memory than a block can have on this GPU";
    return NULL;
}

ks_status ksi_custom_place(const ksi_custom_family *custom, const ks_device *device,
                           const ksi_datum *variables, ksi_step *step, const char **obstacle)
{
    ks_kernel_instance instance;
    *obstacle = NULL;
    KSI_TRY(ksi_custom_evaluate_geometry(custom, variables, &instance));
    *obstacle = ksi_fit_geometry(device, &instance, step);
    return KS_OK;
}
