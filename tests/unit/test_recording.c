/* Reading recordings in each format, and replaying them. */
#include <zlib.h>

#include "base/file.h"
#include "interchange/load_recording.h"
#include "landscape.h"

#define TEXT(...) #__VA_ARGS__

static ks_collector *replay(const char *text)
{
    write_file("recording", text);
    ks_collector *collector;
    assert_ok(ks_collector_replay("recording", &collector));
    return collector;
}

static void assert_refused(const char *text, ks_status status, const char *cause)
{
    write_file("recording", text);
    ks_collector *collector;
    assert_fails(ks_collector_replay("recording", &collector), status, cause);
    assert_contains(ks_last_error(), "recording");
}

static void assert_trial(ks_collector *collector, const char *settings, ks_outcome outcome,
                         double time_us)
{
    ks_config *config;
    ks_trial *trial;
    assert_ok(ks_config_parse(ks_collector_family(collector), settings, NULL, &config));
    assert_ok(
        ks_collector_benchmark(collector, ks_collector_problem(collector, 0), config, &trial));
    assert_string_equal(ks_outcome_name(trial->outcome), ks_outcome_name(outcome));
    assert_true(outcome == KS_OUTCOME_OK ? trial->time_us == time_us : isnan(trial->time_us));
    ks_trial_release(trial);
    ks_config_release(config);
}

/* Releases the collector. */
static void assert_problem(ks_collector *collector, const char *expected)
{
    char *text;
    assert_ok(ks_problem_text(ks_collector_problem(collector, 0), &text));
    assert_string_equal(text, expected);
    ks_text_release(text);
    ks_collector_release(collector);
}

// clang-format off
#define CACHE(size) "{\"device_name\": \"\", \"kernel_name\": \"NaN\", \"problem_size\": " size \
    ", \"tune_params_keys\": [\"b\"], \"tune_params\": {\"b\": [1, 2, 3, 4, 5, 6]}, \"cache\": {"

TEST(a_kernel_tuner_cache_is_read_with_all_its_quirks)
{
    ks_collector *collector = replay("\xEF\xBB\xBF" CACHE("[64, 32.0]") TEXT(
        "1": {"b": 1, "time": 9, "times": []},
        "1": {"b": 1, "time": 0.5, "GB/s": NaN, "w": -Infinity},
        "2": {"b": 2.0, "time": "CompilationFailedConfig", "times": [1, 2]},
        "3": {"b": 3, "time": 0.1, "__error__": "RuntimeFailedConfig"},
        "4": {"b": 4, "time": "InvalidConfig"},
        "5": {"b": 5, "time": 1e20},
        "7": {"b": 7, "time": "2.0"},
        "8": {"b": [8, 9], "time": 3}) ",\r\n");
    assert_string_equal(ks_family_name(ks_collector_family(collector)), "NaN");
    assert_trial(collector, "b=1", KS_OUTCOME_OK, 500);
    assert_trial(collector, "b=2", KS_OUTCOME_COMPILE_FAILED, 0);
    assert_trial(collector, "b=3", KS_OUTCOME_LAUNCH_FAILED, 0);
    assert_trial(collector, "b=4", KS_OUTCOME_ILLEGAL, 0);
    assert_trial(collector, "b=5", KS_OUTCOME_LAUNCH_FAILED, 0);
    assert_trial(collector, "b=7", KS_OUTCOME_OK, 2000);
    assert_trial(collector, "b=[8,9]", KS_OUTCOME_OK, 3000);
    assert_true(ks_collector_optimum_us(collector, ks_collector_problem(collector, 0)) == 500);

    ks_run *run;
    assert_ok(ks_tune(collector, NULL, &run));
    assert_int_equal(ks_run_trial_count(run), 7);
    assert_true(best_of(run) == 500);
    assert_problem(collector, "x=64,y=32");

#define ONE_ENTRY "\"1\": {\"b\": 1, \"time\": 1}}}"
    assert_problem(replay(CACHE("4096") ONE_ENTRY), "x=4096");
    assert_problem(replay(CACHE("\"(8, 9)\"") ONE_ENTRY), "x=8,y=9");
    assert_problem(replay(CACHE("\"n*b\"") ONE_ENTRY), "");
}

TEST(a_t4_file_is_read_in_its_own_units)
{
    ks_collector *collector = replay(TEXT({"metadata": {"timeunit": "miliseconds"}, "results": [
        {"configuration": {"b": 1}, "invalidity": "correct",
         "measurements": [{"name": "time", "value": 2, "unit": ""}]},
        {"configuration": {"b": 2}, "measurements": [{"name": "time", "value": 3, "unit": "s"}]},
        {"configuration": {"b": 3}, "invalidity": "correctness", "times": {"runtimes": [1]}},
        {"configuration": {"b": 4}, "times": {"runtimes": [1, "2"]}},
        {"configuration": {"b": 5},
         "measurements": [{"name": "time", "value": "CompilationFailedConfig"}]}]}));
    assert_trial(collector, "b=1", KS_OUTCOME_OK, 2000);
    assert_trial(collector, "b=2", KS_OUTCOME_OK, 3e6);
    assert_trial(collector, "b=3", KS_OUTCOME_WRONG, 0);
    assert_trial(collector, "b=4", KS_OUTCOME_OK, 1500);
    assert_trial(collector, "b=5", KS_OUTCOME_COMPILE_FAILED, 0);
    assert_problem(collector, "");
}

TEST(what_is_no_recording_is_refused_with_its_cause)
{
    assert_refused("", KS_ERROR_FORMAT, "is empty");
    assert_refused("[1]", KS_ERROR_UNSUPPORTED, "not a trial log");
    assert_refused(CACHE("1"), KS_ERROR_FORMAT, "no measurements");
    assert_refused(CACHE("1") "\"k\": {\"time\": 1},", KS_ERROR_FORMAT, "\"k\" has no value for b");
    assert_refused(TEXT({"metadata": {"timeunit": "ticks"}, "results": [{}]}), KS_ERROR_FORMAT, "ticks");
    assert_refused(TEXT({"results": [{"configuration": {"a": 1}}, {"configuration": {"b": 1}}]}),
                   KS_ERROR_FORMAT, "result 1: it has no value for b");
    assert_refused(TEXT({"format": "kernelselect-trial-log", "version": 2}), KS_ERROR_FORMAT, "version 2");
    assert_refused("{\"format\": \"kernelselect-trial-log\", \"ver", KS_ERROR_FORMAT, "within its header");
}
// clang-format on

static char *record_landscape(landscape *land, const char *path)
{
    ks_run_release(
        TUNE(land, "exhaustive", .log = path, .budget = BUDGET(.profiles = KS_UNLIMITED)));
    char *text;
    size_t size;
    assert_ok(ksi_read_file(path, &text, &size));
    return text;
}

static uint64_t replayed_path(const char *path)
{
    ks_collector *collector;
    ks_run *run;
    assert_ok(ks_collector_replay(path, &collector));
    assert_ok(ks_tune(
        collector,
        &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .budget = BUDGET(.benchmarks = 20, .profiles = 4)},
        &run));
    ks_collector_release(collector);
    return path_of(run);
}

static void save_as_an_editor_would(const char *text, const char *path)
{
    gzFile file = gzopen(path, "w1");
    gzputs(file, "\xEF\xBB\xBF");
    for (; *text; text++) {
        if (*text == '\n')
            gzputs(file, "\r\n\r");
        gzputc(file, *text);
        if (*text == '{')
            gzputs(file, "\r\n  ");
    }
    assert_int_equal(gzclose(file), Z_OK);
}

TEST(a_replay_takes_the_path_of_a_live_run)
{
    landscape land;
    open_landscape(&land);
    char *text = record_landscape(&land, "whole.jsonl");
    uint64_t live =
        path_of(TUNE(&land, "selector", .budget = BUDGET(.benchmarks = 20, .profiles = 4)));
    assert_true(replayed_path("whole.jsonl") == live);

    save_as_an_editor_would(text, "edited.jsonl.gz");
    assert_true(replayed_path("edited.jsonl.gz") == live);
    ks_run *run;
    assert_fails(try_tuning(&land, "random", (ks_tune_options){.log = "edited.jsonl.gz"}, &run),
                 KS_ERROR_UNSUPPORTED, "gunzip");

    *strstr(strchr(text, '\n'), ":") = ';';
    assert_refused(text, KS_ERROR_FORMAT, "recording:2:");
    free(text);
    ks_collector_release(land.collector);
}

TEST(a_replay_reveals_only_what_was_asked_for)
{
    landscape land;
    open_landscape(&land);
    char *text = record_landscape(&land, "revealing.jsonl");
    ks_collector *collector = replay(text);
    const ks_problem *problem = ks_collector_problem(collector, 0);
    const ks_config config = {.family = ks_collector_family(collector)};
    const char *counter = "dram__throughput.avg.pct_of_peak_sustained_elapsed";

    ks_trial *trial;
    assert_ok(ks_collector_compile(collector, problem, &config, &trial));
    assert_true(isnan(trial->time_us) && ks_trial_signal(trial, "spill_bytes") == 0);
    ks_trial_release(trial);
    assert_ok(ks_collector_benchmark(collector, problem, &config, &trial));
    assert_true(trial->time_us > 100 && isnan(ks_trial_signal(trial, counter)));
    ks_trial_release(trial);
    assert_ok(ks_collector_profile(collector, problem, &config, &trial));
    assert_int_equal(trial->bottleneck, KS_BOTTLENECK_BANDWIDTH);
    ks_trial_release(trial);
    free(text);
    ks_collector_release(collector);
    ks_collector_release(land.collector);
}

TEST(runs_of_one_log_are_joined_if_they_measured_alike)
{
    landscape land;
    open_landscape(&land);
    land.parameters[MODE].values++;
    land.parameters[MODE].value_count--;
    ks_run_release(TUNE(&land, "exhaustive", .log = "joined.jsonl"));
    land.collector->method.name = "another";
    ks_run_release(TUNE(&land, "default", .log = "joined.jsonl"));
    land.collector->method.name = "stand-in";
    land.parameters[MODE].values--;
    land.parameters[MODE].value_count--;
    ks_run_release(TUNE(&land, "exhaustive", .log = "joined.jsonl"));

    ksi_recording *recording;
    ksi_lookup lookup;
    assert_ok(ksi_recording_load("joined.jsonl", &recording));
    assert_ok(ksi_lookup_fill(recording, &recording->problems[0], &lookup));
    assert_int_equal(lookup.space->count, LANDSCAPE_SIZE);
    assert_string_equal(recording->next->method.name, "another");
    assert_null(recording->next->next);
    ksi_lookup_clear(&lookup);
    ksi_recording_release(recording);
    ks_collector_release(land.collector);
}

TEST(a_log_of_a_built_in_family_replays_with_that_family)
{
    ks_family *family;
    ks_device *device;
    ks_problem *problem;
    ks_collector *collector;
    ks_run *run;
    const ks_config *config;
    assert_ok(ks_family_builtin("gemm", &family));
    assert_ok(ks_device_from_name("H100", &device));
    assert_ok(ks_problem_parse(family, "512x512x512,dtype=f16", &problem));
    assert_ok(ksi_collector_create_empty(family, device, &collector));
    assert_ok(ks_run_begin(collector,
                           &(ks_tune_options){KS_TUNE_OPTIONS_INIT, .problem_count = 1,
                                              .problems = (const ks_problem *[]){problem},
                                              .log = "gemm.jsonl"},
                           &run));
    assert_ok(ks_run_ask(run, NULL, &config));
    assert_ok(ks_run_tell(run, KS_OUTCOME_OK, 7));
    assert_ok(ks_run_finish(run));
    ks_run_release(run);
    ks_collector_release(collector);

    assert_ok(ks_collector_replay("gemm.jsonl", &collector));
    assert_ptr_equal(ks_collector_family(collector), family);
    assert_int_equal(ks_device_get_info(ks_collector_device(collector))->sm_count, 132);
    assert_true(ks_collector_optimum_us(collector, problem) == 7);
    ks_collector_release(collector);
    ks_problem_release(problem);
    ks_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_tuner_cache_is_read_with_all_its_quirks),
        cmocka_unit_test(a_t4_file_is_read_in_its_own_units),
        cmocka_unit_test(what_is_no_recording_is_refused_with_its_cause),
        cmocka_unit_test(a_replay_takes_the_path_of_a_live_run),
        cmocka_unit_test(a_replay_reveals_only_what_was_asked_for),
        cmocka_unit_test(runs_of_one_log_are_joined_if_they_measured_alike),
        cmocka_unit_test(a_log_of_a_built_in_family_replays_with_that_family),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
