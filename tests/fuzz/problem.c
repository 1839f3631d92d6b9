/* A problem's text. What is accepted prints as a text that gives the same problem, and the cost
 * model chooses only what is legal for it. */
#include "model/problem.h"
#include "fuzz.h"

static void pose(const char *name, const char *typed)
{
    ks_family *family;
    ks_problem problem, again;
    REQUIRE(ks_family_builtin(name, &family) == KS_OK);
    if (ksi_problem_parse(family, typed, &problem) == KS_OK) {
        char *printed;
        REQUIRE(ks_problem_text(&problem, &printed) == KS_OK);
        REQUIRE(ksi_problem_parse(family, printed, &again) == KS_OK);
        REQUIRE(ksi_problem_equal(&problem, &again));
        ks_text_release(printed);

        ks_device *device;
        ks_results *results;
        ks_choice *choice;
        REQUIRE(ks_device_from_name("H200", &device) == KS_OK);
        REQUIRE(open_buffer(NULL, 0, &results) == KS_OK);
        if (ks_results_choose(results, device, &problem, SIZE_MAX, &choice) == KS_OK)
            REQUIRE(ks_config_check(ks_choice_get_info(choice)->config, device, &problem) == KS_OK);
        ks_choice_release(choice);
        ks_results_release(results);
        ks_device_release(device);
    }
    ks_family_release(family);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    pose("gemm", text);
    pose("grouped_gemm", text);
    pose("layernorm", text);
    pose("layernorm_backward", text);
    free(text);
    return 0;
}
