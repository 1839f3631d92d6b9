/* How a user's kernel is compiled and launched. */
#include "base/hash.h"
#include "families/custom/family.h"
#include "families/custom/standard_headers.h"
#include "model/config.h"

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

static ksi_source_text source_text(const ksi_custom_family *custom)
{
    return (ksi_source_text){
        .code = json_string_value(ksi_custom_blob(custom, custom->kernel, "source")),
        .has_file = json_object_get(custom->kernel, "file") != NULL,
        .options = json_object_get(custom->kernel, "options"),
        .include_dirs = json_object_get(custom->kernel, "include_dirs"),
        .family = &custom->family,
    };
}

/* An option's macro would be expanded in NVRTC's own header too, which then breaks on a parameter
 * called `mode` or `length`. So options define longer names, and the source begins by taking them.
 */
#define OPTION_PREFIX "KS_PARAMETER_"

static ks_status write_program(ksi_custom_family *custom, const char *code)
{
    ksi_text program = {0};
    ksi_print_standard_headers(&program, code);
    for (size_t i = 0; i < custom->family.parameter_count; i++) {
        const char *name = custom->parameters[i].name;
        ksi_text_printf(&program, "#define %s " OPTION_PREFIX "%s\n", name, name);
    }
    ksi_text_printf(&program, "#line 1\n");
    ksi_print_without_standard_headers(&program, code);
    return ksi_text_finish(&program, &custom->program);
}

ks_status ksi_custom_read_kernel(ksi_custom_family *custom)
{
    const json_t *kernel = custom->kernel;
    ksi_source_text text = source_text(custom);
    KSI_TRY(ksi_source_stamp_take(&text, &custom->source));
    KSI_TRY(write_program(custom, text.code));

    /* Results go stale with whatever changes what a configuration runs. */
    const char *shared_bytes = ksi_json_string_at(kernel, "shared_bytes");
    uint64_t hash = ksi_hash_optional(custom->source.hash, ksi_json_string_at(kernel, "entry"));
    bool has_explicit_grid = false;
    for (size_t axis = 0; axis < 3; axis++) {
        hash = ksi_hash_optional(hash, axis_text(kernel, "block", axis));
        hash = ksi_hash_optional(hash, axis_text(kernel, "grid", axis));
        hash = ksi_hash_optional(hash, axis_text(kernel, "grid_divisor", axis));
        has_explicit_grid |= axis_text(kernel, "grid", axis) != NULL;
    }
    custom->family.source_hash = ksi_hash_optional(hash, shared_bytes);

    for (size_t axis = 0; axis < 3; axis++)
        KSI_TRY(read_axis(custom, axis, has_explicit_grid));
    return ksi_custom_compile(custom, shared_bytes, &custom->geometry.uses,
                              &custom->geometry.shared_bytes);
}

/* nvcc's -O3 has no effect on device code, and NVRTC refuses it. */
static bool is_for_host_code(const char *option)
{
    return strncmp(option, "-O", 2) == 0 && strlen(option) == 3 && strchr("0123", option[2]);
}

ks_status ksi_custom_build(const ks_device *device, const ks_problem *problem,
                           const ks_config *config, ksi_build *build)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    ksi_source_text text = source_text(custom);
    uint64_t hash;
    KSI_TRY(ksi_source_hash_now(&text, &custom->source, &hash));

    const char *file = ksi_json_string_at(custom->kernel, "file");
    build->name = file ? file : custom->family.name;
    build->source = custom->program;
    build->entries[0] = ksi_json_string_at(custom->kernel, "entry");
    build->source_hash = ksi_hash_optional(hash ^ custom->constants_hash, build->entries[0]);
    build->constants = custom->constants;
    build->constant_count = custom->constant_count;

    /* Binaries are for this very GPU, so its own instructions, such as wgmma, cost nothing. */
    build->architecture_specific = device->info.capability >= 90;

    /* Kernels written for Kernel Tuner keep their own defaults under #ifndef kernel_tuner. */
    ksi_build_define(build, "kernel_tuner", 1);

    size_t index;
    json_t *item;
    json_array_foreach (text.include_dirs, index, item) {
        ksi_text_printf(&build->options, "-I%s\n", json_string_value(item));
    }
    json_array_foreach (text.options, index, item) {
        if (!is_for_host_code(json_string_value(item)))
            ksi_text_printf(&build->options, "%s\n", json_string_value(item));
    }
    for (size_t i = 0; i < custom->family.parameter_count; i++) {
        ksi_text_printf(&build->options, "-D" OPTION_PREFIX "%s=", custom->parameters[i].name);
        ksi_value_print(&build->options, ksi_config_value(config, i));
        ksi_text_printf(&build->options, "\n");
    }
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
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

ks_status ksi_custom_place(const ksi_custom_family *custom, const ks_device *device,
                           const ksi_datum *variables, ksi_step *step, const char **obstacle)
{
    *step = (ksi_step){0};
    *obstacle = NULL;
    int64_t block, grid, shared_bytes;
    for (size_t axis = 0; axis < 3; axis++) {
        KSI_TRY(evaluate_axis(&custom->geometry, axis, variables, &block, &grid));
        if (block < 1 || block > max_block[axis])
            *obstacle = "a side of its block is 0, or past 1024 (64 for z)";
        else if (grid < 1 || grid > max_grid[axis])
            *obstacle = "a side of its grid is 0, or past 65535 (2^31 - 1 for x)";
        if (*obstacle)
            return KS_OK;
        step->block[axis] = (uint32_t)block;
        step->grid[axis] = (uint32_t)grid;
    }
    KSI_TRY(evaluate_or(custom->geometry.shared_bytes, variables, 0, &shared_bytes));
    step->shared_bytes = (uint32_t)shared_bytes;

    int64_t available = device->info.shared_bytes_per_block;
    if (step->block[0] * step->block[1] * step->block[2] > MAX_THREADS)
        *obstacle = "its block has more than 1024 threads";
    else if (shared_bytes < 0 || shared_bytes > (available ? available : INT32_MAX))
        *obstacle = "it needs more shared memory than a block can have on this GPU";
    return KS_OK;
}

ks_status ksi_custom_launch(const ks_device *device, const ks_problem *problem,
                            const ks_config *config, const void *operands, ksi_launch *launch)
{
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, config, variables);
    launch->arguments = (void **)operands;
    launch->step_count = 1;
    launch->map_count = 0;
    const char *obstacle;
    KSI_TRY(ksi_custom_place(ksi_custom(problem->family), device, variables, &launch->steps[0],
                             &obstacle));
    return obstacle ? ksi_fail(KS_ERROR_ILLEGAL, "%s", obstacle) : KS_OK;
}
