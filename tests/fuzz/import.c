/* Every format that can be imported or replayed, and then every export of what came of it. */
#include "fuzz.h"

static void export_log(const char *path)
{
    ks_export_options options = {KS_EXPORT_OPTIONS_INIT};
    for (; options.format <= KS_FORMAT_KERNEL_TUNER_CACHE; options.format++) {
        char *text;
        ks_trial_log_export(path, &options, &text);
        ks_text_release(text);
    }
}

static void replay(const char *path)
{
    const ks_budget budget = {KS_BUDGET_INIT, .benchmarks = 6, .profiles = 1};
    ks_collector *collector;
    ks_run *run = NULL;
    if (ks_collector_replay(path, &collector) == KS_OK)
        ks_tune(collector, &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .budget = &budget}, &run);
    ks_run_release(run);
    ks_collector_release(collector);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file(data, size);
    ks_results *results;
    REQUIRE(open_buffer(NULL, 0, &results) == KS_OK);
    if (ks_results_import(results, path, NULL) == KS_OK) {
        export_all(results);
        export_log(path);
    }
    const ks_import_options by_metric = {KS_IMPORT_OPTIONS_INIT, .objective = "registers",
                                         .maximize = true};
    if (ks_results_import(results, path, &by_metric) == KS_OK)
        export_all(results);
    ks_results_release(results);
    replay(path);
    return 0;
}
