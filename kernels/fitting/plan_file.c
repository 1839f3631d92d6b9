#include "plan_file.h"

#include "base/numbers.h"
#include "model/config.h"
#include "model/problem.h"

/* The collector's own compiler finds the build under way, since compilers share their work. */
static void start_compiling(const plan *p, const ks_problem *problem, const ks_config *config)
{
    const ks_device *device = p->collector->device;
    ksi_build build = {0};
    must(problem->family->ops->build(device, problem, config, &build));
    must(ksi_compiler_start(p->compiler, &build, device->info.capability));
    free(build.options.data);
}

/* A plan that was made for a similar GPU may have a few configurations that are illegal here. */
static void read_line(plan *p, char *line)
{
    ks_problem problem;
    ks_config config;
    must(ksi_problem_parse(p->collector->family, strsep(&line, " "), &problem));
    must(ksi_config_parse(p->collector->family, line, NULL, &config));
    if (ksi_config_why_illegal(p->collector->device, &problem, &config))
        return;
    if (p->count == 0 || !ksi_problem_equal(&problem, &p->items[p->count - 1].problem))
        APPEND(p->items, p->count, p->capacity, (planned_problem){.problem = problem});
    planned_problem *last = &p->items[p->count - 1];
    APPEND(last->configs, last->count, last->capacity, config);
    p->config_count++;
    start_compiling(p, &problem, &config);
}

void open_plan(const char *family_name, int64_t samples, plan *p)
{
    *p = (plan){0};
    ks_family *family;
    ks_device *device;
    must(ks_family_builtin(family_name, &family));
    must(ks_device_open(KS_CURRENT_DEVICE, &device));
    must(ks_collector_create(family, device,
                             &(ks_collector_options){KS_COLLECTOR_OPTIONS_INIT, .samples = samples},
                             &p->collector));
    ks_device_release(device);

    /* One core is left for the thread that measures. */
    must(ksi_compiler_create(&(ksi_compiler_options){.threads = ksi_max(ksi_core_count() - 1, 1)},
                             &p->compiler));
    for (char line[1024]; fgets(line, sizeof line, stdin);)
        read_line(p, line);
    if (p->count == 0)
        DIE("the plan has nothing that can run on this GPU");
}

void close_plan(plan *p)
{
    for (size_t i = 0; i < p->count; i++)
        free(p->items[i].configs);
    free(p->items);
    ksi_compiler_destroy(p->compiler);
    ks_collector_release(p->collector);
}

void report_failure(const ks_trial *trial)
{
    char *problem, *config;
    must(ks_problem_text(&trial->problem, &problem));
    must(ks_config_text(&trial->config, &config));
    fprintf(stderr, "%s %s: %s\n", problem, config, ks_trial_failure(trial));
    free(problem);
    free(config);
}
