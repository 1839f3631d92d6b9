#include "search/features.h"

#include <math.h>
#include <stdlib.h>

/* How much each kind of feature is expected to matter, and all of a family's together. */
static const double choice_weight = 0.25, oddness_weight = 0.17, order_weight = 0.35;
static const double zero_weight = 0.25;
static const double total_weight = 3.5;

/* What holds for most kernels until measurements say otherwise. A size that is no power of two
 * costs something. More work to a thread or block saves a little, but authors choose each range
 * so that the best value is not at its end. */
static const double unround_loss = 0.3, largest_gain = 0.12, range_end_loss = 0.02;

/* Sizes multiply into threads, registers and shared memory, so all small or all large is seldom
 * best. On a scale from the space's least product (0) to its greatest (1), this one is. */
static const double best_product = 0.56, extreme_product_loss = 0.45;

enum { MOST_SCANNED = 20000 };

/* NaN where a value has no such feature. */
typedef double feature_fn(const ks_parameter *parameter, size_t index);

/* Sizes act by their ratios. */
static double magnitude(const ks_parameter *parameter, size_t index)
{
    double number = ksi_value_number(&parameter->values[index]);
    return number > 0 ? log2(number) : NAN;
}

static double plain_number(const ks_parameter *parameter, size_t index)
{
    return asinh(ksi_value_number(&parameter->values[index]));
}

/* Zero often turns something off, or leaves it to the compiler. */
static double is_zero(const ks_parameter *parameter, size_t index)
{
    return ksi_value_number(&parameter->values[index]) == 0;
}

/* Hardware comes in powers of two, so 64 may be more like 128 than like 72. */
static double oddness(const ks_parameter *parameter, size_t index)
{
    int64_t size;
    if (!ksi_real_to_integer(ksi_value_number(&parameter->values[index]), &size) || size <= 0)
        return NAN;
    double odd = (double)(size >> __builtin_ctzll((uint64_t)size));
    return -1 / (odd * odd);
}

static ks_status add(ksi_features *features, size_t parameter, size_t value_count, double weight,
                     float **of_value)
{
    *of_value = calloc(value_count, sizeof **of_value);
    if (!*of_value)
        return ksi_out_of_memory();
    features->list[features->count++] =
        (ksi_feature){.parameter = parameter, .of_value = *of_value, .weight = weight};
    return KS_OK;
}

/* Scaled to span 0 to 1. Adds nothing unless every value has it, and not all alike. */
static ks_status add_scaled(ksi_features *features, const ks_family *family, size_t index,
                            feature_fn *feature, double weight, double slope)
{
    const ks_parameter *parameter = &family->parameters[index];
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < parameter->value_count; i++) {
        double x = feature(parameter, i);
        if (!isfinite(x))
            return KS_OK;
        low = fmin(low, x);
        high = fmax(high, x);
    }
    if (low == high)
        return KS_OK;
    float *of_value;
    KSI_TRY(add(features, index, parameter->value_count, weight, &of_value));
    for (size_t i = 0; i < parameter->value_count; i++)
        of_value[i] = (float)((feature(parameter, i) - low) / (high - low));
    features->list[features->count - 1].slope = slope;
    features->list[features->count - 1].doublings = feature == magnitude ? high - low : 0;
    return KS_OK;
}

/* Distances are capped at 1, so whole numbers make every value equally unlike the others. */
static ks_status add_identity(ksi_features *features, size_t parameter, size_t value_count,
                              double weight)
{
    float *of_value;
    KSI_TRY(add(features, parameter, value_count, weight, &of_value));
    for (size_t i = 0; i < value_count; i++)
        of_value[i] = (float)i;
    return KS_OK;
}

static ks_status add_parameter(ksi_features *features, const ks_family *family, size_t index)
{
    size_t value_count = family->parameters[index].value_count, before = features->count;
    if (value_count <= 2)
        return value_count == 2 ? add_identity(features, index, value_count, choice_weight) : KS_OK;

    KSI_TRY(add_scaled(features, family, index, magnitude, log2((double)value_count) / 2,
                       -largest_gain));
    if (features->count > before)
        return add_scaled(features, family, index, oddness, oddness_weight, unround_loss);

    /* Numbers that start from zero mostly name variants, which have no order. */
    KSI_TRY(add_scaled(features, family, index, plain_number, order_weight, 0));
    KSI_TRY(add_scaled(features, family, index, is_zero, zero_weight, 0));
    return add_identity(features, index, value_count, choice_weight);
}

/* The logarithm of the product of the sizes, less a constant. */
static double log_product(const ksi_features *features, const ksi_point *point)
{
    double sum = 0;
    for (size_t i = 0; i < features->count; i++)
        sum += features->list[i].doublings * point->feature[i];
    return sum;
}

static void find_range_of_products(const ks_space *space, ksi_features *features)
{
    size_t sizes = 0;
    for (size_t i = 0; i < features->count; i++)
        sizes += features->list[i].doublings > 0;
    features->least_product = INFINITY;
    features->greatest_product = -INFINITY;
    for (size_t i = 0; sizes > 1 && i < space->count; i += 1 + space->count / MOST_SCANNED) {
        ks_config config = ksi_space_at(space, i);
        ksi_point point;
        ksi_features_describe(features, &config, &point);
        features->least_product = fmin(features->least_product, log_product(features, &point));
        features->greatest_product =
            fmax(features->greatest_product, log_product(features, &point));
    }
}

ks_status ksi_features_fill(const ks_space *space, ksi_features *features)
{
    for (size_t i = 0; i < space->family->parameter_count; i++)
        KSI_TRY(add_parameter(features, space->family, i));
    find_range_of_products(space, features);
    return KS_OK;
}

void ksi_features_clear(ksi_features *features)
{
    while (features->count > 0)
        free(features->list[--features->count].of_value);
}

void ksi_features_describe(const ksi_features *features, const ks_config *config, ksi_point *point)
{
    for (size_t i = 0; i < features->count; i++) {
        const ksi_feature *feature = &features->list[i];
        point->feature[i] = feature->of_value[config->index[feature->parameter]];
    }
}

/* 0 at `best`, and 1 at half the range from there. */
static double off_center(double place, double best)
{
    return 4 * (place - best) * (place - best);
}

double ksi_loss_by_values(const ksi_features *features, const ksi_point *point)
{
    double loss = 0;
    for (size_t i = 0; i < features->count; i++) {
        loss += features->list[i].slope * point->feature[i];
        if (features->list[i].doublings > 0)
            loss += range_end_loss * off_center(point->feature[i], 0.5);
    }
    return loss;
}

double ksi_loss_by_product(const ksi_features *features, const ksi_point *point)
{
    double range = features->greatest_product - features->least_product;
    if (!(range > 0))
        return 0;
    double place = (log_product(features, point) - features->least_product) / range;
    return extreme_product_loss * off_center(place, best_product);
}

static double sum_of_weights(const ksi_features *features)
{
    double total = 0;
    for (size_t i = 0; i < features->count; i++)
        total += features->list[i].weight;
    return total;
}

double ksi_features_distance(const ksi_features *features, const ksi_point *a, const ksi_point *b)
{
    double distance = 0;
    for (size_t i = 0; i < features->count; i++)
        distance += features->list[i].weight * fmin(fabsf(a->feature[i] - b->feature[i]), 1);
    return distance > 0 ? distance / sum_of_weights(features) : 0;
}

void ksi_features_begin_surrogate(const ksi_features *features, double deviation,
                                  ksi_surrogate *surrogate)
{
    double total = sum_of_weights(features);
    ksi_surrogate_begin(surrogate, deviation);
    for (size_t i = 0; i < features->count; i++)
        ksi_surrogate_add_feature(surrogate, total_weight * features->list[i].weight / total);
}
