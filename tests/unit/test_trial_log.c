/* Resuming from a trial log whose end a crash has damaged. */
#include <sys/stat.h>

#include "base/file.h"
#include "landscape.h"
#include "scratch.h"

enum { TRIALS = 3 };

static landscape land;
static char *whole; /* a header and the trials of a search, without its race and its end */
static size_t header_size, whole_size;

static ks_status try_resuming(const char *text, size_t size, int64_t *resumed)
{
    FILE *file = fopen("log.jsonl", "w");
    assert_int_equal(fwrite(text, 1, size, file), size);
    fclose(file);
    ks_run *run;
    ks_status status = try_tuning(
        &land, "grid",
        (ks_tune_options){.log = "log.jsonl", .budget = BUDGET(.benchmarks = TRIALS)}, &run);
    *resumed = run ? ks_run_get_info(run)->resumed : -1;
    ks_run_release(run);
    return status;
}

static void assert_is_json_lines(const char *path)
{
    char *text;
    size_t size;
    assert_ok(ksi_read_file(path, &text, &size));
    assert_int_equal(strlen(text), size);
    for (char *rest = text; *(rest += strspn(rest, "\n"));) {
        json_t *line = json_loads(strsep(&rest, "\n"), 0, NULL);
        assert_non_null(line);
        json_decref(line);
    }
    free(text);
}

/* The log is cut to `kept` bytes, and `tail` follows. */
static void assert_resumes(size_t kept, const char *tail, size_t tail_size)
{
    ksi_text text = {0};
    ksi_text_add(&text, whole, kept);
    ksi_text_add(&text, tail, tail_size);
    int64_t intact = 0, resumed;
    for (size_t at = header_size; at <= kept && at < whole_size; at++)
        intact += whole[at] == '\n';
    assert_ok(try_resuming(text.data, text.length, &resumed));
    assert_int_equal(resumed, intact);
    assert_is_json_lines("log.jsonl");
    free(text.data);
}

static int record_log(void **state)
{
    if (enter_scratch(state) != 0)
        return -1;
    open_landscape(&land);
    int64_t resumed;
    assert_ok(try_resuming("", 0, &resumed));
    assert_ok(ksi_read_file("log.jsonl", &whole, &whole_size));
    const char *end = strchr(whole, '\n') + 1;
    header_size = (size_t)(end - whole);
    for (int i = 0; i < TRIALS; i++)
        end = strchr(end, '\n') + 1;
    whole_size = (size_t)(end - whole);
    return 0;
}

static int release_log(void **state)
{
    free(whole);
    ks_collector_release(land.collector);
    return leave_scratch(state);
}

TEST(a_log_resumes_wherever_it_was_cut_and_whatever_follows)
{
    static const char zeros[4096];
    for (size_t kept = 0; kept <= whole_size; kept += kept < 40 || whole_size - kept < 9 ? 1 : 7) {
        assert_resumes(kept, "", 0);
        assert_resumes(kept, zeros, sizeof zeros);
        assert_resumes(kept, "\n", 1);
        if (kept >= header_size)
            assert_resumes(kept, "7\xFF\x01", 3);
    }
    unlink("log.jsonl.damaged");
}

TEST(lines_after_lost_writes_are_set_aside)
{
    const char *last = memrchr(whole, '\n', whole_size - 1);
    ksi_text tail = {0};
    ksi_text_add(&tail, "\0\0\0\0", 4);
    ksi_text_add(&tail, last - 9, (size_t)(whole + whole_size - last) + 9);
    assert_resumes((size_t)(strchr(whole + header_size, '\n') + 1 - whole), tail.data, tail.length);

    struct stat copy;
    assert_int_equal(stat("log.jsonl.damaged", &copy), 0);
    assert_int_equal(copy.st_size, tail.length);
    free(tail.data);
}

static void assert_left_alone(const char *text, size_t size, const char *cause)
{
    int64_t resumed;
    assert_fails(try_resuming(text, size, &resumed), KS_ERROR_FORMAT, cause);
    struct stat file;
    assert_int_equal(stat("log.jsonl", &file), 0);
    assert_int_equal(file.st_size, size);
}

TEST(other_damage_is_named_and_other_files_are_left_alone)
{
    whole[header_size + 1] = '?';
    assert_left_alone(whole, whole_size, "log.jsonl:2:");
    whole[header_size + 1] = '"';

    const char *const others[] = {"notes", "{\"cache\": {", "FORMAT = \"kernelselect-trial-log\"\n",
                                  "{\"about\": \"kernelselect-trial-log\", "};
    for (size_t i = 0; i < KSI_COUNT(others); i++)
        assert_left_alone(others[i], strlen(others[i]), "log.jsonl");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_resumes_wherever_it_was_cut_and_whatever_follows),
        cmocka_unit_test(lines_after_lost_writes_are_set_aside),
        cmocka_unit_test(other_damage_is_named_and_other_files_are_left_alone),
    };
    return cmocka_run_group_tests(tests, record_log, release_log);
}
