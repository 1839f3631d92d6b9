/* Sorts the times of trial logs by cost model, problem and GPU. */
#include <math.h>

#include "base/hash.h"
#include "fitting.h"
#include "interchange/load_recording.h"
#include "model/provenance.h"

static dataset *dataset_for(datasets *all, const ksi_cost_model *model)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].model->constants == model->constants)
            return &all->items[i];
    APPEND(all->items, all->count, all->capacity, (dataset){model, .sources = json_object()});
    return &all->items[all->count - 1];
}

static void add_sweep(const ksi_recording *recording, const ks_problem *problem,
                      const ksi_lookup *lookup, const ksi_family_kernel *kernel, datasets *all)
{
    sweep s = {.model = kernel->spec->model,
               .device = &recording->device->info,
               .size_hash = ksi_quick_hash(problem->size, sizeof problem->size),
               .best_log_time = INFINITY};
    ksi_kernel_family_of(problem->family)->spec->shape_of(problem, &s.shape);
    for (size_t i = 0; i < lookup->space->count; i++) {
        const ks_trial *trial = lookup->timed[i];
        if (trial->outcome != KS_OUTCOME_OK || ksi_kernel_of(&trial->config) != kernel)
            continue;
        sample next = {.log_time = log(trial->time_us)};
        ksi_kernel_settings(&trial->config, &next.settings);
        APPEND(s.samples, s.count, s.capacity, next);
        s.best_log_time = fmin(s.best_log_time, next.log_time);
    }
    if (s.count == 0)
        return;
    dataset *data = dataset_for(all, s.model);
    APPEND(data->sweeps, data->count, data->capacity, s);

    char source[2 * KSI_DEVICE_NAME_BYTES];
    snprintf(source, sizeof source, "%s (%s)", recording->device->name, recording->method.name);
    json_object_set(data->sources, source, json_null());
}

static void add_recording(const char *path, const ksi_recording *recording, datasets *all)
{
    const ks_family *family = recording->family;
    if (family->kernel_count == 0)
        DIE("%s: %s is no built-in family", path, family->name);
    const ksi_family_kernel *kernels = ksi_kernel_family_of(family)->members;
    if (!ksi_family_had_hash(family, recording->source_hash))
        fprintf(stderr, "%s: a kernel of %s has changed since these times were taken\n", path,
                family->name);
    for (size_t i = 0; i < recording->problem_count; i++) {
        ksi_lookup lookup;
        must(ksi_lookup_fill(recording, &recording->problems[i], &lookup));
        for (size_t j = 0; j < family->kernel_count; j++)
            if (kernels[j].spec->model->constants)
                add_sweep(recording, &recording->problems[i], &lookup, &kernels[j], all);
        ksi_lookup_clear(&lookup);
    }
}

/* The sweeps borrow the recordings' devices, which therefore stay. */
void read_trial_log(const char *path, datasets *all)
{
    ksi_recording *first;
    must(ksi_recording_load(path, &first));
    for (const ksi_recording *recording = first; recording; recording = recording->next) {
        add_recording(path, recording, all);
        ksi_retain(recording->device);
    }
    ksi_recording_release(first);
}
