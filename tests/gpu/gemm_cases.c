/* Turns recipes into launches to check, with every kernel and schedule. */
#include "gemm_subject.h"

static const char *const schedules[] = {
    "kernel=hopper,swap=false,split_k=1,stream_k=off",
    "kernel=hopper,swap=true,split_k=1,stream_k=off",
    "kernel=hopper,swap=false,split_k!=1",
    "kernel=hopper,swap=true,split_k!=1",
    "kernel=hopper,swap=false,stream_k!=off",
    "kernel=hopper,swap=true,stream_k!=off",
    "kernel=portable,split_k=1,stream_k=off",
    "kernel=portable,split_k!=1,stream_k=off",
    "kernel=portable,stream_k!=off",
    "kernel=portable,tile_n=224", /* whose warps have an odd number of instructions across */
    "kernel=portable,tile_n=96,stream_k!=off",
    "kernel=vector,stream_k=off",
    "kernel=vector,stream_k!=off",
};

void gemm_add_schedules(plans *list, subject *s, uint64_t *seed)
{
    plans_add_chosen(list, s);
    size_t served = 0;
    for (size_t i = 0; i < KSI_COUNT(schedules); i++)
        served += plans_add_matching(list, s, schedules[i], seed);
    assert_true(served > 0);
}

void gemm_check_schedules(ks_context *context, recipe usual, const recipe *recipes, size_t count)
{
    uint64_t seed = 1;
    plans list = {.context = context, .workspace_bytes = GEMM_ANY_WORKSPACE};
    for (size_t i = 0; i < count; i++) {
        recipe r = recipes[i];
        r.m = r.m ? r.m : usual.m;
        r.n = r.n ? r.n : usual.n;
        r.k = r.k ? r.k : usual.k;
        r.groups = r.groups ? r.groups : usual.groups;
        if (!is_fp8(r.dtype) || serves_fp8(context))
            gemm_add_schedules(&list, gemm_expecting(gemm_subject(r, &seed)), &seed);
    }
    if (list.count == 0)
        skip();
    plans_check_repeatable(&list);
}

static void draw_fp8(recipe *r, uint64_t *seed)
{
    r->dtype = random_one_in(seed, 4) ? KS_E5M2 : KS_E4M3;
    r->b_dtype = random_one_in(seed, 4) ? KS_E5M2 : KS_E4M3;
    r->out_dtype = (ks_dtype)random_between(seed, KS_F16, KS_F32);
    r->a_scaling = r->b_scaling = (ks_scaling)random_between(seed, 0, KS_SCALING_BLOCK);
    if (r->a_scaling != KS_SCALING_BLOCK && random_one_in(seed, 3))
        r->b_scaling = (ks_scaling)random_between(seed, KS_SCALING_TENSOR, KS_SCALING_ROW);
    r->transposed_scales = random_one_in(seed, 2);
    r->fast_accumulate = random_one_in(seed, 3);
}

recipe gemm_random_recipe(const ks_context *context, bool grouped, uint64_t *seed)
{
    recipe r = {.dtype = (ks_dtype)random_between(seed, KS_F16, grouped ? KS_BF16 : KS_F32)};
    r.out_dtype = random_one_in(seed, 5) ? KS_F32 : r.dtype;
    if (random_one_in(seed, 3) && serves_fp8(context))
        draw_fp8(&r, seed);
    r.layout = (ks_layout)random_between(seed, KS_LAYOUT_NN, grouped ? KS_LAYOUT_NT : KS_LAYOUT_TT);
    r.gated = random_one_in(seed, 4) && r.dtype != KS_F32;
    if (random_one_in(seed, 2))
        r.activation = (ks_activation)random_between(seed, 1, KS_ACTIVATION_GELU_EXACT);
    r.placement = random_one_in(seed, 3) ? EACH_ITS_OWN : PADDED;
    r.values = random_one_in(seed, 6) ? ALL_POSITIVE : AROUND_ZERO;
    return r;
}
