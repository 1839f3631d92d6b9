/* How a user's kernel is compiled and launched. */
#include <stdlib.h>

#include "base/hash.h"
#include "families/custom/family.h"
#include "families/custom/standard_headers.h"
#include "model/config.h"

ks_status ksi_custom_read_kernel(ksi_custom_family *custom)
{
    ksi_source_text text = ksi_custom_source_text(custom);
    KSI_TRY(ksi_source_stamp_take(&text, &custom->source));
    custom->program.entry = ksi_json_string_at(custom->kernel, "entry");
    KSI_TRY(ksi_write_program(&custom->family, text.code, &custom->source, &custom->program));

    /* Results go stale with whatever changes what a configuration runs. */
    uint64_t hash = ksi_custom_hash_geometry(
        custom, ksi_hash_optional(custom->source.hash, custom->program.entry));
    const char *generator = ksi_json_string_at(custom->json, "generator");
    custom->family.source_hash = generator ? ksi_hash_string(hash, generator) : hash;
    return ksi_custom_read_geometry(custom);
}

/* nvcc's -O3 has no effect on device code, and NVRTC refuses it. After -Xptxas it is ptxas's. */
static bool is_for_host_code(const char *previous, const char *option)
{
    return strncmp(option, "-O", 2) == 0 && strlen(option) == 3 && strchr("0123", option[2]) &&
           strcmp(previous, "-Xptxas") != 0 && strcmp(previous, "--ptxas-options") != 0;
}

static ks_status add_option(ksi_build *build, const char *previous, const char *pattern,
                            const ks_config *config)
{
    ksi_text text = {0};
    for (const char *at = pattern; *at; at++) {
        int parameter = ksi_find_placeholder(config->family, at);
        if (parameter < 0) {
            ksi_text_add(&text, at, 1);
            continue;
        }
        ksi_value_print(&text, ksi_config_value(config, (size_t)parameter));
        at = strchr(at, '}');
    }
    char *option;
    KSI_TRY(ksi_text_finish(&text, &option));
    if (*option && !is_for_host_code(previous, option))
        ksi_text_printf(&build->options, "%s\n", option);
    free(option);
    return KS_OK;
}

static void define_parameters(ksi_build *build, const ks_config *config)
{
    for (size_t i = 0; i < config->family->parameter_count; i++) {
        ksi_text_printf(&build->options,
                        "-D" KSI_PARAMETER_PREFIX "%s=", config->family->parameters[i].name);
        ksi_value_print(&build->options, ksi_config_value(config, i));
        ksi_text_printf(&build->options, "\n");
    }
}

static ks_status add_options(const ksi_source_text *text, const ks_config *config, ksi_build *build)
{
    /* Kernels written for Kernel Tuner keep their own defaults under #ifndef kernel_tuner. */
    ksi_build_define(build, "kernel_tuner", 1);

    size_t index;
    json_t *item;
    json_array_foreach (text->include_dirs, index, item) {
        ksi_text_printf(&build->options, "-I%s\n", json_string_value(item));
    }
    const char *previous = "";
    json_array_foreach (text->options, index, item) {
        KSI_TRY(add_option(build, previous, json_string_value(item), config));
        previous = json_string_value(item);
    }
    define_parameters(build, config);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

ks_status ksi_custom_build(const ks_device *device, const ks_problem *problem,
                           const ks_config *config, ksi_build *build)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    const ksi_generated *generated = NULL;
    if (custom->callbacks.generate)
        KSI_TRY(ksi_custom_generate(problem, config, &generated));
    bool has_own_source = generated && generated->source_hash;
    const ksi_program *program = generated ? &generated->program : &custom->program;

    ksi_source_text text = ksi_custom_source_text(custom);
    uint64_t hash = has_own_source ? generated->source_hash : 0;
    if (!has_own_source)
        KSI_TRY(ksi_source_hash_now(&text, &custom->source, &hash));

    /* A cached binary also depends on the code that the library adds to the user's. */
    build->source_hash = ksi_mix(hash ^ custom->constants_hash) ^ program->text_hash;

    const char *file = ksi_json_string_at(custom->kernel, "file");
    build->name = file ? file : custom->family.name;
    build->source = program->text;
    build->fallback_option = "-D" KSI_NO_SIGNATURE;
    build->entries[0] = program->entry;
    build->headers = ksi_standard_headers;
    build->header_set = program->header_set;
    build->constants = custom->constants;
    build->constant_count = custom->constant_count;

    /* A binary runs only on this kind of GPU, so architecture-specific instructions such as wgmma
     * can be enabled. */
    build->architecture_specific = device->info.capability >= 90;
    return add_options(&text, config, build);
}

static ks_status place(const ks_device *device, const ks_problem *problem, const ks_config *config,
                       ksi_step *step, const char **obstacle)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    if (custom->callbacks.generate) {
        const ksi_generated *generated;
        KSI_TRY(ksi_custom_generate(problem, config, &generated));
        *obstacle = ksi_fit_geometry(device, &generated->instance, step);
        return KS_OK;
    }
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, config, variables);
    return ksi_custom_place(custom, device, variables, step, obstacle);
}

ks_status ksi_custom_launch(const ks_device *device, const ks_problem *problem,
                            const ks_config *config, const void *operands, ksi_launch *launch)
{
    launch->arguments = (void **)operands;
    launch->step_count = 1;
    launch->map_count = 0;
    const char *obstacle;
    KSI_TRY(place(device, problem, config, &launch->steps[0], &obstacle));
    return obstacle ? ksi_fail(KS_ERROR_ILLEGAL, "%s", obstacle) : KS_OK;
}
