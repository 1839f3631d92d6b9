#include "gemm_choices.h"

#include <time.h>

#include "model/device.h"
#include "model/family.h"

/* Not Hopper, but the cost models give it the same tensor cores and the same gap between kernels.
 */
enum { OTHER_CAPABILITY = 100 };

ks_config *choose(const chooser *c, const ks_problem *problem, const char **origin)
{
    ks_device_info info = *ks_device_get_info(c->device);
    if (c->portable)
        info.capability = OTHER_CAPABILITY;
    ks_device *device;
    ks_choice *choice;
    KS(ksi_device_create(&info, &device));
    KS(ks_results_choose(c->results, device, problem, WORKSPACE_BYTES, &choice));

    const ks_choice_info *chosen = ks_choice_get_info(choice);
    ks_config *config;
    if (c->settings)
        KS(ks_config_parse(ks_problem_family(problem), c->settings, chosen->config, &config));
    else
        KS(ks_config_copy(chosen->config, &config));
    *origin = c->settings ? "given" : ks_origin_name(chosen->origin);
    KS(ks_config_check(config, c->device, problem));
    ks_choice_release(choice);
    ks_device_release(device);
    return config;
}

typedef struct candidate {
    double us;
    size_t index;
} candidate;

static int by_estimate(const void *a, const void *b)
{
    const candidate *x = a, *y = b;
    return (x->us > y->us) - (x->us < y->us);
}

/* Releases the configuration. */
static void start(ksi_compiler *compiler, const ks_device *device, const ks_problem *problem,
                  ks_config *config)
{
    ksi_build build = {0};
    KS(ks_problem_family(problem)->ops->build(device, problem, config, &build));
    if (build.source)
        KS(ksi_compiler_start(compiler, &build, device->info.capability));
    free(build.options.data);
    ks_config_release(config);
}

static void start_likeliest(ksi_compiler *compiler, const ks_device *device,
                            const ks_problem *problem, size_t wanted)
{
    ks_space *space;
    ks_config *config;
    KS(ks_space_create(device, problem, &space));
    size_t count = ks_space_count(space);
    candidate *all = calloc(count, sizeof *all);
    MUST(!all, "out of memory");
    for (size_t i = 0; i < count; i++) {
        KS(ks_space_config(space, i, &config));
        all[i] =
            (candidate){ks_problem_family(problem)->ops->estimate_us(device, problem, config), i};
        ks_config_release(config);
    }
    qsort(all, count, sizeof *all, by_estimate);
    for (size_t i = 0; i < count && i < wanted; i++) {
        KS(ks_space_config(space, all[i].index, &config));
        start(compiler, device, problem, config);
    }
    free(all);
    ks_space_release(space);
}

ksi_compiler *compile_ahead(const chooser *c, const ks_workload *workload, size_t candidates)
{
    ksi_compiler *compiler;
    KS(ksi_compiler_create(&(ksi_compiler_options){0}, &compiler));
    for (size_t i = 0; i < ks_workload_count(workload); i++) {
        const ks_problem *problem = ks_workload_problems(workload)[i];
        const char *origin;
        start(compiler, c->device, problem, choose(c, problem, &origin));
        if (candidates > 0)
            start_likeliest(compiler, c->device, problem, candidates);
    }
    return compiler;
}

void await_compiles(const ksi_compiler *compiler)
{
    while (ksi_compiler_unfinished(compiler) > 0)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}
