/* The network that corrects a cost model, with weights that are easy to follow by hand. */
#include <math.h>

#include "check.h"
#include "model/kernel.h"

static double formula(const ks_device_info *device, const void *shape, const void *settings)
{
    (void)device, (void)settings;
    return *(const double *)shape;
}

static void describe(const ks_device_info *device, const void *shape, const void *settings,
                     double estimate_us, float *features)
{
    (void)device, (void)shape, (void)settings;
    features[1] = (float)estimate_us;
}

/* The feature's range of 10 to 20 becomes -2 to 2. The output is slope * max(that + 1, 0). */
static double factor(float slope, double estimate_us)
{
    static ksi_network network = {.lowest[1] = 10, .highest[1] = 20};
    network.weights.first[1][5] = network.weights.first[KSI_FEATURES][5] = 1;
    network.weights.second[5][3] = 1;
    network.weights.output[3][0] = slope;
    const ksi_correction correction = {describe, .network = &network};
    const ksi_cost_model model = {formula, .correction = &correction};
    return ksi_corrected_estimate_us(&model, NULL, &estimate_us, NULL) / estimate_us;
}

TEST(the_factor_follows_the_weights)
{
    assert_float_equal(factor(0.1F, 11), 1, 1e-6);
    assert_float_equal(factor(0.1F, 15), exp(0.1), 1e-6);
    assert_float_equal(factor(-0.05F, 17.5), exp(-0.1), 1e-6);
}

TEST(a_feature_beyond_the_data_counts_as_its_end)
{
    assert_float_equal(factor(0.1F, 1e9), exp(0.3), 1e-6);
}

TEST(the_factor_is_bounded)
{
    assert_float_equal(factor(-100, 20), exp(-0.2), 1e-6);
    assert_float_equal(factor(100, 20), exp(0.5), 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_factor_follows_the_weights),
        cmocka_unit_test(a_feature_beyond_the_data_counts_as_its_end),
        cmocka_unit_test(the_factor_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
