/* A trial log that a run appends to. Whatever a crash left of it, the run either refuses it and
 * leaves it as it was, or leaves a log from which later runs resume every trial. */
#include "fuzz.h"

enum { CANDIDATES = 3 };

static char folder[] = "/tmp/kernelselect-fuzz-XXXXXX", log_path[64], damaged_path[80];

static void remove_folder(void)
{
    rmdir(folder);
}

static ks_outcome measure(void *user, ks_trial *trial, double *time_us)
{
    (void)user;
    *time_us = (double)ks_config_value(ks_trial_config(trial), "tile")->integer;
    return KS_OUTCOME_OK;
}

static ks_collector *make_collector(void)
{
    const ks_value tiles[CANDIDATES] = {{.integer = 8}, {.integer = 16}, {.integer = 32}};
    ks_description *description;
    ks_family *family;
    ks_device *device;
    ks_collector *collector;
    REQUIRE(ks_description_create("toy", &description) == KS_OK);
    REQUIRE(ks_description_add_size(description, "n", 64) == KS_OK);
    REQUIRE(ks_description_add_parameter(description, "tile", tiles, CANDIDATES, NULL) == KS_OK);
    REQUIRE(ks_description_set_host_function(description, measure, NULL, NULL) == KS_OK);
    REQUIRE(ks_family_create(description, &family) == KS_OK);
    REQUIRE(ks_device_from_name("H100", &device) == KS_OK);
    REQUIRE(ks_collector_create(family, device, NULL, &collector) == KS_OK);
    ks_device_release(device);
    ks_family_release(family);
    ks_description_release(description);
    return collector;
}

/* Gives the number of resumed trials, or -1 if the run failed. */
static int64_t tune(void)
{
    ks_collector *collector = make_collector();
    ks_problem *parsed;
    ks_run *run;
    REQUIRE(ks_problem_parse(ks_collector_family(collector), NULL, &parsed) == KS_OK);
    const ks_problem *problem = parsed;
    const ks_tune_options options = {KS_TUNE_OPTIONS_INIT, .problems = &problem, .problem_count = 1,
                                     .log = log_path};
    ks_status status = ks_tune(collector, &options, &run);
    int64_t resumed = status == KS_OK ? ks_run_get_info(run)->resumed : -1;
    ks_run_release(run);
    ks_problem_release(parsed);
    ks_collector_release(collector);
    return resumed;
}

static bool log_holds(const uint8_t *data, size_t size)
{
    FILE *file = fopen(log_path, "rbe");
    REQUIRE(file);
    size_t same = 0;
    while (same < size && getc(file) == data[same])
        same++;
    bool is_whole = same == size && getc(file) == EOF;
    fclose(file);
    return is_whole;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!*log_path) {
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
        snprintf(log_path, sizeof log_path, "%s/log", folder);
        snprintf(damaged_path, sizeof damaged_path, "%s.damaged", log_path);
    }
    FILE *file = fopen(log_path, "wbe");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    if (tune() < 0) {
        REQUIRE(size > 0 && log_holds(data, size));
    } else {
        REQUIRE(tune() >= 0); /* a trial under an edited header may be measured once more */
        REQUIRE(tune() == CANDIDATES);
    }
    unlink(log_path);
    unlink(damaged_path);
    return 0;
}
