#include "search/binary_model.h"

#include <stdlib.h>

#include "search/handicaps.h"

static const double unusable_handicap = 0.5, worst_handicap = 1;
static const double deviation = 0.15; /* of handicaps over a space */
static const double optimism = 2;     /* in deviations of a prediction */

ks_status ksi_binary_model_create(const ksi_search *search, const ksi_features *features,
                                  ksi_binary_model **model)
{
    ksi_binary_model *self = *model = calloc(1, sizeof *self);
    if (!self || !(self->handicaps = calloc(search->space->count, sizeof *self->handicaps)))
        return ksi_out_of_memory();
    for (size_t i = 0; i < search->space->count; i++)
        self->handicaps[i] = NAN;
    self->search = search;
    self->features = features;
    ksi_features_begin_surrogate(features, deviation, &self->surrogate);
    return KS_OK;
}

void ksi_binary_model_destroy(ksi_binary_model *model)
{
    if (model)
        free(model->handicaps);
    free(model);
}

void ksi_binary_model_note(ksi_binary_model *model, size_t index, const ks_trial *compiled)
{
    if (!isnan(model->handicaps[index]))
        return;
    double handicap = ksi_cannot_launch(compiled)
                          ? unusable_handicap
                          : ksi_binary_handicap(&model->search->device->info, compiled);
    model->handicaps[index] = (float)fmin(handicap, worst_handicap);
    model->latest[model->count++ % KSI_MOST_LEARNT_BINARIES] = index;
}

void ksi_binary_model_update(ksi_binary_model *model)
{
    const ksi_search *search = model->search;
    for (size_t i = 0; i < search->attempt_count; i++)
        ksi_binary_model_note(model, search->attempts[i].index, search->attempts[i].trial);

    model->least = INFINITY;
    model->surrogate.count = 0;
    for (size_t i = 0; i < model->count && i < KSI_MOST_LEARNT_BINARIES; i++) {
        double handicap = model->handicaps[model->latest[i]];
        ks_config config = ksi_space_at(search->space, model->latest[i]);
        ksi_point point;
        ksi_features_describe(model->features, &config, &point);
        ksi_surrogate_observe(&model->surrogate, &point, handicap);
        model->least = fmin(model->least, handicap);
    }
    ksi_surrogate_fit(&model->surrogate, 1);
}

double ksi_binary_model_handicap(const ksi_binary_model *model, size_t index,
                                 const ksi_point *point)
{
    if (!isnan(model->handicaps[index]))
        return model->handicaps[index];
    if (model->surrogate.count == 0)
        return 0;
    ksi_prediction handicap;
    ksi_surrogate_predict(&model->surrogate, point, &handicap);
    if (handicap.mean <= model->least)
        return model->least;
    ksi_surrogate_refine(&model->surrogate, &handicap);
    return fmax(handicap.mean - optimism * handicap.deviation, model->least);
}
