/* The results file: its text, its layers, and saving it when things go wrong. */
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/numbers.h"
#include "families/builtin.h"
#include "made_up_results.h"
#include "model/config.h"
#include "results/results.h"
#include "results/results_file.h"

static char *export(const ks_results *results, ks_export_options options)
{
    char *text;
    options.struct_size = sizeof options;
    assert_ok(ks_results_export(results, &options, &text));
    return text;
}

/* Releases `results`. */
static void assert_exports(ks_results *results, ks_format format, const char *expected)
{
    char *text = export(results, (ks_export_options){.format = format});
    assert_string_equal(text, expected);
    ks_text_release(text);
    ks_results_release(results);
}

static char *contents(const char *path)
{
    char *text;
    size_t size;
    assert_ok(ksi_read_file(path, &text, &size));
    return text;
}

static void assert_holds(const char *path, const char *expected)
{
    char *text = contents(path);
    assert_string_equal(text, expected);
    free(text);
}

static size_t count_records(const char *path)
{
    ks_results *results = open_file(path);
    ksi_stored_set entries;
    assert_ok(ksi_results_list(results, NULL, &entries));
    size_t count = entries.count;
    ksi_stored_set_clear(&entries);
    ks_results_release(results);
    return count;
}

static ks_status add_norm(ks_results *results, int64_t rows, double time_us)
{
    const ks_family *family = ksi_layernorm_family();
    const ksi_leader leader = {{.family = family}, time_us, NAN, time_us};
    return ksi_results_add(results, &(ksi_record){{family, .size = {rows, 64}},
                                                  .gpu = "Tesla T4",
                                                  .method = {.name = "made-up"},
                                                  .measured_at = 1,
                                                  .leaders = &leader,
                                                  .leader_count = 1});
}

TEST(records_are_saved_one_to_a_line_in_order_of_size)
{
    write_file("in.json", RESULTS(RECORD(128, LEADER(4, 2.5)) "," RECORD(16, LEADER(2, 1.0))));
    ks_results *results = open_file("new/folder/out.json");
    assert_ok(ks_results_merge(results, "in.json"));
    assert_ok(ks_results_save(results));
    assert_holds("new/folder/out.json",
                 RESULTS(RECORD(16, LEADER(2, 1.0)) ",\n" RECORD(128, LEADER(4, 2.5))));
    ks_results_release(results);
}

TEST(what_this_build_does_not_know_is_kept)
{
    const char *text =
        "{\"format\":\"kernelselect-results\",\"version\":1,\"owner\":{\"a b\":[1,null]},"
        "\"records\":[\n" RECORD_WITH("Gr\xC3\xBC\xC3\x9F \\\"e\\\"", 16,
                                      "{\"config\":{\"odd\":\"} x\"},\"time_us\":1.0,\"joules\":3}",
                                      "made-up", ",\"note\":\"a, b\"") "\n]}\n";
    write_file("kept.json", text);
    ks_results *results = open_file("kept.json");
    assert_ok(ks_results_save(results));
    assert_holds("kept.json", text);
    ks_results_release(results);
}

TEST(a_file_as_an_editor_saves_it_has_the_same_keys)
{
    write_file(
        "clean.json",
        RESULTS("{\"family\":\"toy\",\"gpu\":\"NVIDIA H200\",\"problem\":{\"n\":4096,\"dtype\":"
                "\"f16\"},\"leaders\":[" LEADER(2, 1.0) "],\"method\":\"m\"" ON_DAY(02) "}"));
    write_file(
        "edited.json",
        "\xEF\xBB\xBF{\r\n\t\"records\": [ {\r\n \"method\": \"m\", \"gpu\": \"nvidia_h200\",\r\n"
        " \"problem\": { \"dtype\": \"FP16\", \"n\": 4096.0 }, \"sm_count\": null,\r\n"
        " \"leaders\": [ { \"time_us\": 2, \"config\": { \"tile\": 4.0 } } ],\r\n"
        " \"family\": \"t\\u006fy\", \"measured_at\": \"2026-01-02 01:00:00+02:00\" } ],\r\n"
        " \"version\": 1.0, \"format\": \"kernelselect-results\"\r\n}\r\n");
    ks_results *results = open_file("edited.json");
    assert_ok(ks_results_merge(results, "clean.json")); /* newer by an hour */
    char *clean = contents("clean.json");
    assert_exports(results, KS_FORMAT_JSON, clean);
    free(clean);
}

TEST(a_damaged_file_is_named_and_never_overwritten)
{
    static const struct {
        const char *text, *cause;
    } files[] = {
        {"{\"format\":\"kernelselect-results\",\n\"records\":[{\"fam", "bad.json:2:"},
        {RESULTS(RECORD(16, LEADER(2, 1)) ","), "bad.json:3:"},
        {RESULTS("") "x", "end of file expected"},
        {"[]", "must be a JSON object"},
        {"{\"cache\":{}}", "must be imported"},
        {"{\"records\":[7],\"format\":\"kernelselect-results\",\"version\":2}", "upgrade"},
        {"{\"format\":\"kernelselect-results\",\"version\":1}", "\"records\""},
        {RESULTS("7"), "must be objects"},
        {RESULTS(RECORD(16, "")), "bad.json:2: record 1: \"leaders\" must be an array that is not"},
        {RESULTS(RECORD(16, LEADER(2, -1))), "positive"},
        {RESULTS(RECORD(16, LEADER(2, 1e999))), "overflow"},
        {RESULTS(RECORD(16, LEADER(02, 1))), "bad.json:2:"},
        {RESULTS(RECORD(16, "{\"time_us\":1}")), "\"config\" is missing"},
        {RESULTS(RECORD_WITH("\xFF", 16, LEADER(2, 1), "m", "")), "UTF-8"},
        {RESULTS(RECORD_WITH("g", 16, LEADER(2, 1), "m", ",\"gpu\":\"h\"")), "duplicate"},
        {RESULTS(RECORD_WITH("g", 16, LEADER(2, 1), "m", ",\"measured_at\":\"today\"")), "a time"},
    };
    for (size_t i = 0; i < KSI_COUNT(files); i++) {
        write_file("bad.json", "");
        ks_results *results = open_file("bad.json"), *late;
        assert_ok(add_norm(results, 1, 1));
        write_file("bad.json", files[i].text);
        assert_fails(ks_results_open(
                         &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = "bad.json"}, &late),
                     KS_ERROR_FORMAT, files[i].cause);
        assert_fails(ks_results_reload(results), KS_ERROR_FORMAT, files[i].cause);
        assert_fails(ks_results_save(results), KS_ERROR_FORMAT, files[i].cause);
        assert_holds("bad.json", files[i].text);

        unlink("bad.json");
        assert_ok(ks_results_save(results));
        assert_int_equal(count_records("bad.json"), 1);
        ks_results_release(results);
    }
}

/* The file's punctuation is not read by jansson, but must be judged as jansson would. */
TEST(a_mutated_file_is_read_only_if_it_is_json)
{
    const char sample[] =
        "{ \"a\" : [1,-0.5e+3] , \"records\" : [ " RECORD(1, LEADER(2, 1)) " , " RECORD(
            2, LEADER(2, 1)) " ] , \"version\" : 1 , \"format\" : \"kernelselect-results\" } ";
    const char bytes[] = "{}[]\",: \n01";
    size_t accepted = 0;
    for (size_t at = 0; at < sizeof sample - 1; at++) {
        for (const char *byte = bytes; *byte; byte++) {
            char text[sizeof sample];
            memcpy(text, sample, sizeof sample);
            text[at] = *byte;
            ksi_stored_set set;
            bool is_read = ksi_results_file_parse(text, strlen(text), "text", &set, NULL) == KS_OK;
            json_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
            bool only_spacing = sample[at] == ' ' && *byte == '\n' && json;
            if (is_read ? !json : only_spacing)
                fail_test("they differ on %s", text);
            accepted += is_read;
            ksi_stored_set_clear(&set);
            json_decref(json);
        }
    }
    assert_true(accepted > 0);
}

TEST(an_upper_layer_hides_a_lower_one_and_only_the_top_is_saved)
{
    write_file("top.json", RESULTS(DATED(1, LEADER(1, 1), 01)));
    write_file("first.json", RESULTS(DATED(1, LEADER(2, 1), 02) "," DATED(2, LEADER(2, 1), 02)));
    write_file("second.json", RESULTS(DATED(2, LEADER(3, 1), 03) "," DATED(3, LEADER(3, 1), 03)));
    const char buffer[] = RESULTS(DATED(3, LEADER(4, 1), 04) "," DATED(4, LEADER(4, 1), 04));
    ks_results *results = open_options(
        (ks_results_options){.path = "top.json",
                             .read_only = (const char *[]){"first.json", "second.json"},
                             .read_only_count = 2,
                             .buffer = buffer,
                             .buffer_size = sizeof buffer});
    assert_ok(ks_results_save(results));
    assert_int_equal(count_records("top.json"), 1);
    unlink("second.json");
    assert_fails(ks_results_reload(results), KS_ERROR_NOT_FOUND, "second.json");
    assert_exports(results, KS_FORMAT_TABLE,
                   "family  gpu                    problem  time_us  method   config\n"
                   "toy     NVIDIA H100 80GB HBM3  n=1        1.000  made-up  tile=1\n"
                   "toy     NVIDIA H100 80GB HBM3  n=2        1.000  made-up  tile=2\n"
                   "toy     NVIDIA H100 80GB HBM3  n=3        1.000  made-up  tile=3\n"
                   "toy     NVIDIA H100 80GB HBM3  n=4        1.000  made-up  tile=4\n");
}

TEST(a_file_is_found_again_after_a_change_of_directory)
{
    write_file("here.json", RESULTS(DATED(1, LEADER(7, 1), 01)));
    ks_results *results = open_options((ks_results_options){.path = "here.json"});
    assert_int_equal(chdir(".."), 0);
    ks_status status = ks_results_reload(results);
    assert_int_equal(chdir(scratch_folder), 0);
    assert_ok(status);
    assert_exports(results, KS_FORMAT_TABLE,
                   "family  gpu                    problem  time_us  method   config\n"
                   "toy     NVIDIA H100 80GB HBM3  n=1        1.000  made-up  tile=7\n");
}

TEST(a_new_race_replaces_a_record_from_a_clock_that_is_ahead)
{
    ks_results *results = open_file("clock.json");
    for (int time_us = 9; time_us >= 7; time_us--) { /* all with the same date */
        assert_ok(add_norm(results, 1, time_us));
        assert_ok(ks_results_reload(results));
        assert_ok(ks_results_save(results));
    }
    char *text = contents("clock.json");
    assert_contains(text, "\"time_us\":7.0");
    free(text);
    ks_results_release(results);
}

/* Few keys and few dates, so that files collide and tie. */
static void write_random_file(const char *path, uint64_t *seed)
{
    const char *const gpus[] = {"NVIDIA H200", "nvidia_h200", "Tesla T4"};
    ksi_text records = {0}, file = {0};
    for (uint64_t left = 1 + ksi_random(seed) % 12; left-- > 0;) {
        uint64_t bits = ksi_random(seed);
        ksi_text_printf(&records,
                        "{\"family\":\"toy\",\"gpu\":\"%s\",\"problem\":{\"n\":%d},\"leaders\":[{"
                        "\"config\":{\"tile\":%d},\"time_us\":%.17g}],\"method\":\"m%d\","
                        "\"measured_at\":\"2026-01-0%dT00:00:00Z\"}%s",
                        gpus[bits % 3], 1 << (bits >> 8) % 6, (int)(bits >> 16 & 3),
                        exp(20 * ksi_random_real(seed) - 10), (int)(bits >> 24 & 1),
                        1 + (int)(bits >> 32 & 1), left > 0 ? "," : "");
    }
    ksi_text_printf(&file, RESULTS("%s"), records.data);
    write_file(path, file.data);
    free(records.data);
    free(file.data);
}

TEST(merges_give_one_file_in_any_order_and_it_reads_back_as_it_is)
{
    const char *const paths[] = {"a.json", "b.json", "c.json"};
    const char *const orders[] = {"abc", "acb", "bac", "bca", "cab", "cbab"};
    for (uint64_t round = 0; round < 40; round++) {
        uint64_t seed = round;
        for (size_t i = 0; i < KSI_COUNT(paths); i++)
            write_random_file(paths[i], &seed);
        char *merged = NULL;
        for (size_t i = 0; i < KSI_COUNT(orders); i++) {
            ks_results *results = open_file(NULL);
            for (const char *file = orders[i]; *file; file++)
                assert_ok(ks_results_merge(results, paths[*file - 'a']));
            if (!merged)
                merged = export(results, (ks_export_options){.format = KS_FORMAT_JSON});
            assert_exports(results, KS_FORMAT_JSON, merged);
        }
        assert_exports(open_text(merged), KS_FORMAT_JSON, merged);

        ks_results *results = open_file("a.json"); /* a save is a merge too */
        assert_ok(ks_results_merge(results, "c.json"));
        assert_ok(ks_results_merge(results, "b.json"));
        assert_ok(ks_results_save(results));
        assert_holds("a.json", merged);
        ks_results_release(results);
        free(merged);
    }
}

static void assert_no_litter(const char *pattern)
{
    glob_t files;
    assert_int_equal(glob(pattern, 0, NULL, &files), GLOB_NOMATCH);
}

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void die(int signal_number)
{
    (void)signal_number;
    raise(SIGKILL);
}

enum { WRITERS = 8, SAVES = 10, SAVES_BEFORE_DEATH = 4 };

/* Writer 0 is killed inside write(), with the lock held and its draft half made. */
static void run_writer(int writer)
{
    ks_results *results = open_file("shared.json");
    for (int save = 0; save < SAVES; save++) {
        if (writer == 0 && save == SAVES_BEFORE_DEATH) {
            signal(SIGXFSZ, die);
            limit_file_size(300);
        }
        if (add_norm(results, 1 + writer * SAVES + save, 1) || ks_results_save(results))
            _exit(1);
    }
    _exit(0);
}

TEST(eight_processes_save_while_one_is_killed_and_no_finished_record_is_lost)
{
    for (int writer = 0; writer < WRITERS; writer++)
        if (fork() == 0)
            run_writer(writer);
    size_t seen = 0;
    int killed = 0, status;
    for (int running = WRITERS; running > 0;) {
        size_t count = count_records("shared.json"); /* fails on a partial file */
        assert_true(count >= seen);
        seen = count;
        if (waitpid(-1, &status, WNOHANG) > 0) {
            running--;
            killed += WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
            assert_true(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
        }
    }
    assert_int_equal(killed, 1);
    assert_int_equal(count_records("shared.json"), (WRITERS - 1) * SAVES + SAVES_BEFORE_DEATH);

    ks_results *results = open_file("shared.json");
    assert_ok(ks_results_save(results));
    assert_no_litter("shared.json.*");
    ks_results_release(results);
}

/* The limit makes write() stop short and then fail, as it does on a full disk. */
TEST(a_full_disk_loses_neither_the_file_nor_the_new_records)
{
    const char *before = RESULTS(RECORD(16, LEADER(2, 1.0)));
    write_file("full.json", before);
    ks_results *results = open_file("full.json");
    assert_ok(add_norm(results, 1, 1));
    signal(SIGXFSZ, SIG_IGN);
    limit_file_size(100);
    ks_status status = ks_results_save(results);
    limit_file_size(RLIM_INFINITY);
    assert_fails(status, KS_ERROR_IO, "full.json: File too large");
    assert_holds("full.json", before);
    assert_no_litter("full.json.*");

    assert_ok(ks_results_save(results));
    assert_int_equal(count_records("full.json"), 2);
    ks_results_release(results);
}

TEST(users_text_stays_text)
{
    const char *text =
        RESULTS(RECORD_WITH("=cmd|\\\"x\\\",<b>\\u001b[2J", 1, LEADER(-2, 1), "_m_", ""));
    assert_exports(open_text(text), KS_FORMAT_CSV,
                   "family,gpu,problem,time_us,method,config,objective,score,spread,measured_at\n"
                   "toy,\"'=cmd|\"\"x\"\",<b>\x1b[2J\",n=1,1.000,_m_,tile=-2,,,,\n");
    assert_exports(open_text(text), KS_FORMAT_MARKDOWN,
                   "| family | gpu | problem | time_us | method | config |\n"
                   "|---|---|---|---:|---|---|\n"
                   "| toy | =cmd\\|\"x\",\\<b\\> \\[2J | n=1 | 1.000 | \\_m\\_ | tile=-2 |\n");
}

TEST(an_export_keeps_the_records_that_match)
{
    ks_results *results = open_text(RESULTS(RECORD(1, LEADER(1, 1)) "," RECORD(16, LEADER(1, 1))));
    assert_ok(add_norm(results, 16, 1));
    const struct {
        ks_export_options filter;
        size_t rows;
    } cases[] = {
        {{.family = "toy"}, 2},
        {{.gpu = "h100"}, 2},
        {{.problem = "16"}, 2},
        {{.problem = " n = 1.0 "}, 1},
        {{.problem = "16x64,dtype=FP16"}, 1},
        {{.gpu = "T4", .family = "toy"}, 0},
    };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        char *text = export(results, cases[i].filter);
        size_t lines = 0;
        for (const char *at = text; *at; at++)
            lines += *at == '\n';
        assert_int_equal(lines - 1, cases[i].rows);
        ks_text_release(text);
    }
    ks_results_release(results);
}

#define RATE(score)                                                                                \
    RECORD_WITH("g", 7, "{\"config\":{},\"time_us\":1,\"score\":" #score "}", "m",                 \
                ",\"objective\":\"rate\",\"maximize\":true")
#define TIMED(n, time) RECORD_WITH("g", n, LEADER(1, time), "m", "") ","

TEST(a_diff_lists_the_worst_first_and_passes_over_noise)
{
    ks_results *before =
        open_text(RESULTS(TIMED(1, 10) TIMED(2, 10) TIMED(3, 10) TIMED(4, 10) RATE(10)));
    ks_results *after =
        open_text(RESULTS(TIMED(1, 5) TIMED(2, 10.2) TIMED(3, 15) TIMED(5, 10) RATE(8)));
    char *text;
    size_t regressions;
    ks_diff_options options = {KS_DIFF_OPTIONS_INIT, .noise = 0.03, .format = KS_FORMAT_CSV};
    assert_ok(ks_results_diff(before, after, &options, &text, &regressions));
    assert_string_equal(text,
                        "change,family,gpu,problem,method,objective,before,after,ratio,config\n"
                        "lost,toy,g,n=4,m,time_us,10.000,,,tile=1\n"
                        "slower,toy,g,n=3,m,time_us,10.000,15.000,1.500,tile=1\n"
                        "worse,toy,g,n=7,m,rate,10.000,8.000,0.800,\n"
                        "faster,toy,g,n=1,m,time_us,10.000,5.000,0.500,tile=1\n"
                        "new,toy,g,n=5,m,time_us,,10.000,,tile=1\n");
    assert_int_equal(regressions, 3);
    ks_text_release(text);

    options = (ks_diff_options){KS_DIFF_OPTIONS_INIT, .format = KS_FORMAT_JSON};
    assert_ok(ks_results_diff(before, after, &options, &text, &regressions));
    json_t *json = json_loads(text, 0, NULL);
    assert_int_equal(json_array_size(json), 6);
    assert_true(json_is_null(json_object_get(json_array_get(json, 0), "after")));
    json_decref(json);
    ks_text_release(text);
    ks_results_release(before);
    ks_results_release(after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_are_saved_one_to_a_line_in_order_of_size),
        cmocka_unit_test(what_this_build_does_not_know_is_kept),
        cmocka_unit_test(a_file_as_an_editor_saves_it_has_the_same_keys),
        cmocka_unit_test(a_damaged_file_is_named_and_never_overwritten),
        cmocka_unit_test(a_mutated_file_is_read_only_if_it_is_json),
        cmocka_unit_test(an_upper_layer_hides_a_lower_one_and_only_the_top_is_saved),
        cmocka_unit_test(a_file_is_found_again_after_a_change_of_directory),
        cmocka_unit_test(a_new_race_replaces_a_record_from_a_clock_that_is_ahead),
        cmocka_unit_test(merges_give_one_file_in_any_order_and_it_reads_back_as_it_is),
        cmocka_unit_test(eight_processes_save_while_one_is_killed_and_no_finished_record_is_lost),
        cmocka_unit_test(a_full_disk_loses_neither_the_file_nor_the_new_records),
        cmocka_unit_test(users_text_stays_text),
        cmocka_unit_test(an_export_keeps_the_records_that_match),
        cmocka_unit_test(a_diff_lists_the_worst_first_and_passes_over_noise),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
