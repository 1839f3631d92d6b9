#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/array.h"
#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/replace.h"
#include "base/sized.h"
#include "check.h"

/* One option struct, as three releases might declare it. */
typedef struct {
    size_t struct_size;
    int64_t first;
} older;
typedef struct {
    size_t struct_size;
    int64_t first, second;
} current;
typedef struct {
    size_t struct_size;
    int64_t first, second, third;
} newer;

TEST(fields_that_an_older_caller_lacks_are_zero)
{
    current ours = {1, 2, 3};
    assert_ok(KSI_READ_SIZED(&ours, (&(older){KS_SIZED(older), .first = 7})));
    assert_memory_equal(&ours, (&(current){sizeof ours, 7, 0}), sizeof ours);
    assert_ok(KSI_READ_SIZED(&ours, NULL));
    assert_memory_equal(&ours, (&(current){sizeof ours, 0, 0}), sizeof ours);
}

TEST(a_newer_caller_is_served_unless_it_uses_a_new_field)
{
    current ours;
    newer theirs = {KS_SIZED(newer), .second = 5};
    assert_ok(KSI_READ_SIZED(&ours, &theirs));
    assert_int_equal(ours.second, 5);
    theirs.third = 1;
    assert_fails(KSI_READ_SIZED(&ours, &theirs), KS_ERROR_UNSUPPORTED, "upgrade");
}

TEST(a_struct_without_its_size_is_refused)
{
    current ours;
    const size_t sizes[] = {0, 3, sizeof ours + 1, SIZE_MAX - 7};
    for (size_t i = 0; i < KSI_COUNT(sizes); i++)
        assert_fails(KSI_READ_SIZED(&ours, &(current){.struct_size = sizes[i]}), KS_ERROR_ARGUMENT,
                     "_INIT");
}

TEST(writing_stops_at_the_callers_size)
{
    const current ours = {sizeof ours, 1, 2};
    newer theirs = {sizeof(older), -1, -1, -1};
    assert_ok(ksi_write_sized(&theirs, &ours, sizeof ours));
    assert_memory_equal(&theirs, (&(newer){sizeof(older), 1, -1, -1}), sizeof theirs);
    theirs.struct_size = sizeof theirs;
    assert_ok(ksi_write_sized(&theirs, &ours, sizeof ours));
    assert_memory_equal(&theirs, (&(newer){sizeof theirs, 1, 2, 0}), sizeof theirs);
}

static void *fail_elsewhere(void *unused)
{
    ksi_set_message("another thread's trouble");
    return unused;
}

TEST(each_thread_has_its_own_message)
{
    ksi_set_message("no such size");
    ksi_prefix_message("line %d", 3);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, fail_elsewhere, NULL), 0);
    pthread_join(thread, NULL);
    assert_string_equal(ks_last_error(), "line 3: no such size");
}

TEST(every_status_has_a_name)
{
    for (int status = KS_OK; status <= KS_ERROR_CANCELLED; status++)
        assert_string_not_equal(ks_status_name((ks_status)status), "unknown");
    assert_string_equal(ks_status_name((ks_status)-1), "unknown");
}

static void keep_message(void *kept, ks_log_level level, const char *message)
{
    ksi_text_printf(kept, "%d:%s;", level, message);
}

TEST(the_log_gets_messages_up_to_its_level)
{
    ksi_text kept = {0};
    ks_set_log(KS_LOG_INFO, keep_message, &kept);
    ksi_log(KS_LOG_WARNING, "a%d", 1);
    ksi_log(KS_LOG_DEBUG, "b");
    ksi_log(KS_LOG_INFO, "c");
    ks_set_log(KS_LOG_DEBUG, NULL, NULL);
    ksi_log(KS_LOG_WARNING, "d");
    assert_string_equal(kept.data, "1:a1;2:c;");
    free(kept.data);
}

TEST(integers_are_read_as_people_write_them)
{
    int64_t value;
    const char *right[] = {"4096", "+4096", "4096.0", "4.096e3", "04096"};
    for (size_t i = 0; i < KSI_COUNT(right); i++) {
        assert_true(ksi_parse_integer(right[i], &value));
        assert_int_equal(value, 4096);
    }
    const char *wrong[] = {"", "4k", "0x10", "1.5", "nan", "inf", "1e300", "9223372036854775808"};
    for (size_t i = 0; i < KSI_COUNT(wrong); i++)
        assert_false(ksi_parse_integer(wrong[i], &value));
}

TEST(reals_print_short_and_read_back)
{
    const double values[] = {0.1, 2, 1e21, 0.1 + 0.2};
    ksi_text text = {0};
    for (size_t i = 0; i < KSI_COUNT(values); i++) {
        ksi_text_real(&text, values[i]);
        ksi_text_add(&text, " ", 1);
    }
    assert_string_equal(text.data, "0.1 2.0 1e+21 0.30000000000000004 ");
    free(text.data);
}

TEST(an_array_that_cannot_grow_is_left_as_it_was)
{
    int64_t *items = NULL;
    size_t capacity = 0;
    assert_ok(KSI_RESERVE(items, capacity, 3));
    items[2] = 42;
    assert_fails(KSI_RESERVE(items, capacity, SIZE_MAX / 4), KS_ERROR_MEMORY, "memory");
    assert_int_equal(capacity, 3);
    assert_int_equal(items[2], 42);
    free(items);
}

TEST(hashes_match_the_published_vectors)
{
    uint64_t seed = 0;
    assert_int_equal(ksi_hash(KSI_HASH_START, "foobar", 6), 0x85944171f73967e8);
    assert_int_equal(ksi_random(&seed), 0xe220a8397b1dcdaf);
}

TEST(quantiles_interpolate)
{
    double values[] = {4, 1, 3, 2};
    assert_true(ksi_quantile(values, 4, 0.5) == 2.5);
    assert_true(ksi_quantile(values, 4, 1) == 4);
    assert_true(isnan(ksi_quantile(values, 0, 0.5)));
}

static ks_status parse(const char *text, json_t **json)
{
    return ksi_json_parse(text, strlen(text), "a.json", json);
}

TEST(json_may_have_a_byte_order_mark_and_whole_reals)
{
    json_t *json;
    int64_t value;
    assert_ok(parse("\xEF\xBB\xBF{\r\n\t\"m\": 4096.0,\r\n\"n\": 0.5}\r\n", &json));
    assert_true(ksi_json_integer(json_object_get(json, "m"), &value));
    assert_int_equal(value, 4096);
    assert_false(ksi_json_integer(json_object_get(json, "n"), &value));
    json_decref(json);
}

TEST(bad_json_is_refused_with_its_place)
{
    json_t *json;
    assert_fails(parse("{\"m\": 1,\n\"m\": 2}", &json), KS_ERROR_FORMAT, "a.json:2:");
    assert_fails(parse("", &json), KS_ERROR_FORMAT, "a.json is empty");
    assert_fails(parse("\xFF\xFE{", &json), KS_ERROR_FORMAT, "UTF-8");
}

/* The tests of files run in a folder of their own. */
static char folder[] = "/tmp/kernelselect-test-XXXXXX";

static int enter_folder(void **state __attribute__((unused)))
{
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_folder(void **state __attribute__((unused)))
{
    return rmdir(folder); /* fails if a draft was left behind */
}

static void assert_holds(const char *path, const char *expected)
{
    char *data;
    size_t size;
    assert_ok(ksi_read_file(path, &data, &size));
    assert_int_equal(size, strlen(expected));
    assert_string_equal(data, expected);
    free(data);
}

TEST(replacing_follows_links_and_keeps_permissions)
{
    assert_ok(ksi_replace_file("file", "old", 3, 0600));
    assert_int_equal(symlink("file", "link"), 0);
    assert_ok(ksi_replace_file("link", "", 0, 0666));
    assert_holds("file", "");

    struct stat info;
    assert_int_equal(stat("file", &info), 0);
    assert_int_equal(info.st_mode & ACCESSPERMS, 0600);
    assert_int_equal(unlink("link") | unlink("file"), 0);
}

TEST(a_link_to_a_file_yet_to_be_made_stays_a_link)
{
    assert_ok(ksi_make_directories("links", 0700));
    assert_int_equal(symlink("../file", "links/link"), 0);
    assert_ok(ksi_replace_file("links/link", "new", 3, 0666));
    assert_holds("file", "new");
    assert_int_equal(unlink("links/link") | rmdir("links") | unlink("file"), 0);
}

TEST(gzipped_files_are_read_unless_cut_short)
{
    gzFile file = gzopen("file.gz", "wb");
    gzputs(file, "the contents");
    assert_int_equal(gzclose(file), Z_OK);
    assert_holds("file.gz", "the contents");

    char *data;
    size_t size;
    assert_int_equal(truncate("file.gz", 16), 0);
    assert_fails(ksi_read_file("file.gz", &data, &size), KS_ERROR_FORMAT, "file.gz");
    assert_int_equal(unlink("file.gz"), 0);
}

TEST(failures_name_the_file_and_the_cause)
{
    char *data;
    size_t size;
    assert_ok(ksi_make_directories("a//b/", 0700));
    assert_ok(ksi_make_directories("a/b", 0700));
    assert_fails(ksi_read_file("a/none", &data, &size), KS_ERROR_NOT_FOUND, "a/none");
    assert_fails(ksi_read_file("a/b", &data, &size), KS_ERROR_IO, "a/b: Is a directory");
    assert_fails(ksi_replace_file("a/b", "", 0, 0666), KS_ERROR_IO, "a/b: it is not a regular");
    assert_fails(ksi_replace_file("a/none/c", "", 0, 0666), KS_ERROR_IO, "a/none/c: No such");
    assert_int_equal(rmdir("a/b"), 0);
    assert_int_equal(rmdir("a"), 0);
}

TEST(a_special_file_is_never_replaced)
{
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_fails(ksi_replace_file("pipe", "new", 3, 0666), KS_ERROR_IO, "not a regular file");
    struct stat info;
    assert_int_equal(stat("pipe", &info), 0);
    assert_true(S_ISFIFO(info.st_mode));
    assert_int_equal(unlink("pipe"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_that_an_older_caller_lacks_are_zero),
        cmocka_unit_test(a_newer_caller_is_served_unless_it_uses_a_new_field),
        cmocka_unit_test(a_struct_without_its_size_is_refused),
        cmocka_unit_test(writing_stops_at_the_callers_size),
        cmocka_unit_test(each_thread_has_its_own_message),
        cmocka_unit_test(every_status_has_a_name),
        cmocka_unit_test(the_log_gets_messages_up_to_its_level),
        cmocka_unit_test(integers_are_read_as_people_write_them),
        cmocka_unit_test(reals_print_short_and_read_back),
        cmocka_unit_test(an_array_that_cannot_grow_is_left_as_it_was),
        cmocka_unit_test(hashes_match_the_published_vectors),
        cmocka_unit_test(quantiles_interpolate),
        cmocka_unit_test(json_may_have_a_byte_order_mark_and_whole_reals),
        cmocka_unit_test(bad_json_is_refused_with_its_place),
        cmocka_unit_test(replacing_follows_links_and_keeps_permissions),
        cmocka_unit_test(a_link_to_a_file_yet_to_be_made_stays_a_link),
        cmocka_unit_test(gzipped_files_are_read_unless_cut_short),
        cmocka_unit_test(failures_name_the_file_and_the_cause),
        cmocka_unit_test(a_special_file_is_never_replaced),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
