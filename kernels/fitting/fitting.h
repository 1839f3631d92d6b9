/* What the files of the program `refit` share. */
#pragma once

#include "model/kernel_family.h"
#include "tool.h"

enum { MOST_CONSTANTS = 128 };

typedef struct sample {
    ksi_settings settings;
    double log_time;
} sample;

/* The times of one kernel's configurations, for one problem on one GPU. */
typedef struct sweep {
    ksi_shape shape;
    const ksi_cost_model *model;
    const ks_device_info *device;
    uint64_t size_hash; /* equal sizes are held out together, whatever their traits or GPU */
    sample *samples;
    size_t count, capacity;
    double best_log_time;
} sweep;

/* All the data for one struct of constants, which kernels may share. */
typedef struct dataset {
    const ksi_cost_model *model;
    sweep *sweeps;
    size_t count, capacity;
    json_t *sources; /* keys that name the GPUs and timing methods */
} dataset;

typedef struct datasets {
    dataset *items;
    size_t count, capacity;
} datasets;

/* data.c */
void read_trial_log(const char *path, datasets *all);

/* constants.c. The names come from the model's file under `lib`, and are checked against it. */
typedef struct constants {
    double *values; /* the model's own */
    size_t count;
    char names[MOST_CONSTANTS][64];
} constants;

void read_constants(const char *lib, const ksi_cost_model *model, constants *read);
void round_constants(constants *fitted);
void write_constants(const char *lib, const dataset *data, const constants *fitted);
void write_network(const char *lib, const ksi_correction *correction);

/* least_squares.c. Moves `x` to where the sum of the squared residuals is least. `reweigh` may
 * change the residuals' weights, and is called before each step. */
typedef struct least_squares {
    size_t unknown_count, residual_count;
    void (*reweigh)(void *user, const double *x);
    void (*residuals)(void *user, const double *x, double *residuals);
    void *user;
} least_squares;

void minimize(const least_squares *problem, double *x);

/* loss.c */
size_t sample_count(const sweep *sweeps, size_t count);

/* How much each sample counts. The weights add up to 1. */
void weigh_samples(const sweep *s, double *weights);

/* Changes the constants, starting from the values that they have. */
void fit_constants(const sweep *sweeps, size_t count, constants *fitted);

/* training.c. Starts afresh, from the errors that the model's constants leave. */
void train_network(const sweep *sweeps, size_t count, ksi_network *network);
