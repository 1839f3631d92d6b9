/* The results built into the library are about today's kernels. After a change to a kernel, this
 * fails until kernels/results/record.sh has been run again. */
#include "check.h"
#include "families/builtin.h"
#include "model/config.h"
#include "results/results.h"

static void check_record(const ksi_record *record)
{
    char *problem;
    ks_device *device;
    assert_ok(ks_problem_text(&record->problem, &problem));
    assert_ok(ks_device_from_name(record->gpu, &device));
    const char *fault = record->source_hash ? ksi_record_staleness(record, 0, 0) : "it has no hash";
    for (size_t i = 0; !fault && i < record->leader_count; i++)
        fault = ksi_config_why_illegal(device, &record->problem, &record->leaders[i].config);
    if (fault)
        fail_test("%s %s on %s: %s", record->problem.family->name, problem, record->gpu, fault);
    ks_device_release(device);
    ks_text_release(problem);
}

TEST(no_shipped_record_is_stale_or_unusable)
{
    ks_results *results;
    ksi_stored_set stored = {0};
    assert_ok(ks_results_open(NULL, &results));
    assert_ok(ksi_results_list(results, &(ks_export_options){KS_EXPORT_OPTIONS_INIT}, &stored));
    size_t usable = 0;
    for (size_t i = 0; ksi_builtin_family(i); i++) {
        ksi_record_index *records;
        assert_ok(ksi_results_index(results, ksi_builtin_family(i), NULL, &records));
        for (size_t j = 0; j < ksi_index_count(records); j++, usable++)
            check_record(ksi_index_at(records, j));
        ksi_index_release(records);
    }
    assert_true(usable > 0);
    assert_int_equal(usable, stored.count);
    ksi_stored_set_clear(&stored);
    ks_results_release(results);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_shipped_record_is_stale_or_unusable)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
