/* A results file, its exports, and the choices made from it. */
#include "fuzz.h"

/* Releases the family. */
static void choose(const ks_results *results, ks_family *family, const char *text)
{
    ks_device *device;
    ks_problem *problem;
    ks_choice *choice = NULL;
    REQUIRE(ks_device_from_name("H200", &device) == KS_OK);
    if (ks_problem_parse(family, text, &problem) == KS_OK &&
        ks_results_choose(results, device, problem, SIZE_MAX, &choice) == KS_OK)
        REQUIRE(ks_config_check(ks_choice_get_info(choice)->config, device, problem) == KS_OK);
    ks_choice_release(choice);
    ks_problem_release(problem);
    ks_device_release(device);
    ks_family_release(family);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ks_results *results;
    if (open_buffer(data, size, &results) != KS_OK)
        return 0;
    export_all(results);

    char *changes;
    size_t regressions;
    REQUIRE(ks_results_diff(results, results, NULL, &changes, &regressions) == KS_OK);
    REQUIRE(regressions == 0);
    ks_text_release(changes);

    ks_family *family;
    if (ks_results_family(results, "blur", &family) == KS_OK)
        choose(results, family, "4000x128,dtype=f16");
    REQUIRE(ks_family_builtin("layernorm", &family) == KS_OK);
    choose(results, family, "100x2046,dtype=f16");
    REQUIRE(ks_family_builtin("gemm", &family) == KS_OK);
    choose(results, family, "20x6144x4096,dtype=bf16,layout=nt");
    ks_results_release(results);
    return 0;
}
