/* The built-in families' suggestions, held against their whole spaces. */
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "check.h"
#include "model/config.h"
#include "model/space.h"

enum { PROBLEMS = 60 };

typedef struct contest {
    ks_device *device;
    ks_problem *problem;
    double best_us;
    bool any_without_workspace;
    ks_config latest;
} contest;

static ks_status enter(void *user, const ks_config *config)
{
    contest *c = user;
    c->best_us = fmin(c->best_us, config->family->ops->estimate_us(c->device, c->problem, config));
    c->any_without_workspace |= ksi_config_workspace_bytes(c->device, c->problem, config) == 0;
    return KS_OK;
}

static void enter_suggestion(void *user, const ks_config *config)
{
    contest *c = user;
    assert_ok(ks_config_check(config, c->device, c->problem));
    assert_false(ksi_config_equal(config, &c->latest));
    c->latest = *config;
    enter(user, config);
}

/* The model's best time in the space, over its best among the suggestions. */
static double score(const char *family_name, const char *gpu, const char *problem)
{
    ks_family *family;
    contest all = {.best_us = INFINITY};
    assert_ok(ks_family_builtin(family_name, &family));
    assert_ok(ks_device_from_name(gpu, &all.device));
    assert_ok(ks_problem_parse(family, problem, &all.problem));
    contest suggested = all;
    assert_ok(ksi_enumerate(all.device, all.problem, enter, &all));
    family->ops->suggest(all.device, all.problem, enter_suggestion, &suggested);
    assert_true(suggested.any_without_workspace);
    ks_problem_release(all.problem);
    ks_device_release(all.device);
    ks_family_release(family);
    return all.best_us / suggested.best_us;
}

static int size_up_to(uint64_t *seed, int doublings)
{
    return (int)exp2(doublings * ksi_random_real(seed));
}

static void pose_gemm(uint64_t *seed, int turn, char *text, size_t size)
{
    static const char *const traits[] = {"layout=nt", "layout=nn",    "layout=tn,adds=c+bias",
                                         "batch=3",   "unaligned=ab", "dtype=f32"};
    int m = size_up_to(seed, 13), n = 64 * size_up_to(seed, 8), k = 64 * size_up_to(seed, 8);
    snprintf(text, size, "%dx%dx%d,%s", m, n, k, traits[(size_t)turn % KSI_COUNT(traits)]);
}

static void pose_layernorm(uint64_t *seed, int turn, char *text, size_t size)
{
    static const char *const traits[] = {"dtype=f32", "residual=sum", "affine=none",
                                         "batch_invariant=yes"};
    int rows = size_up_to(seed, 16), cols = size_up_to(seed, 14) * (turn % 3 ? 8 : 1);
    snprintf(text, size, "%dx%d,%s", rows, cols, traits[(size_t)turn % KSI_COUNT(traits)]);
}

static void pose_backward(uint64_t *seed, int turn, char *text, size_t size)
{
    static const char *const traits[] = {"dtype=f32", "residual=add", "gradients=dx",
                                         "gradients=dbias"};
    int rows = size_up_to(seed, 16), cols = size_up_to(seed, 14) * (turn % 3 ? 8 : 1);
    snprintf(text, size, "%dx%d,%s", rows, cols, traits[(size_t)turn % KSI_COUNT(traits)]);
}

static void check(const char *family, void (*pose)(uint64_t *, int, char *, size_t))
{
    const char *const gpus[] = {"H100", "H100 PCIe", "A100"};
    for (size_t i = 0; i < KSI_COUNT(gpus); i++) {
        uint64_t seed = i;
        double sum = 0;
        for (int turn = 0; turn < PROBLEMS; turn++) {
            char problem[100];
            pose(&seed, turn, problem, sizeof problem);
            double share = score(family, gpus[i], problem);
            if (share < 0.85)
                fail_msg("%s on %s: %.3f", problem, gpus[i], share);
            sum += share;
        }
        assert_true(sum / PROBLEMS > 0.99);
    }
}

TEST(gemm_suggests_what_its_model_would_find)
{
    check("gemm", pose_gemm);
}

TEST(layernorm_suggests_what_its_model_would_find)
{
    check("layernorm", pose_layernorm);
}

TEST(the_backward_pass_suggests_what_its_models_would_find)
{
    check("layernorm_backward", pose_backward);
}

TEST(the_largest_problems_have_suggestions_too)
{
    assert_true(score("gemm", "H100", "2000000000x8x8") > 0.85);
    assert_true(score("gemm", "H100", "8x8x8,batch=2000000000") > 0.85);
    assert_true(score("gemm", "H100", "8x8x0") > 0.85);
    assert_true(score("layernorm", "H100", "2000000000x8") > 0.85);
    assert_true(score("layernorm_backward", "H100", "2000000000x8") > 0.85);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gemm_suggests_what_its_model_would_find),
        cmocka_unit_test(layernorm_suggests_what_its_model_would_find),
        cmocka_unit_test(the_backward_pass_suggests_what_its_models_would_find),
        cmocka_unit_test(the_largest_problems_have_suggestions_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
