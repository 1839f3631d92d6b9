/* Results, and what changed between two of them, as text. */
#include "results/results.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sized.h"
#include "base/table.h"
#include "interchange/foreign_writer.h"

/* A problem or a configuration, spelled as the command line takes it. */
static void add_settings(ksi_table *table, const char *json)
{
    ksi_text text = {0};
    ksi_scanner scanner = {.at = json};
    for (bool more = ksi_scan_open(&scanner, '{'); more; more = ksi_scan_next(&scanner, '}')) {
        ksi_text_add(&text, ",", text.length > 0);
        ksi_token_decode(&text, ksi_scan_name(&scanner));
        ksi_text_add(&text, "=", 1);
        ksi_token value = ksi_scan_value(&scanner);
        int64_t whole;
        if (ksi_token_integer(value, &whole))
            ksi_text_printf(&text, "%lld", (long long)whole);
        else
            ksi_token_print(&text, value);
    }
    ksi_table_take(table, &text);
}

static void add_subject(ksi_table *table, const ksi_stored_record *entry)
{
    ksi_table_text(table, entry->family);
    ksi_table_text(table, entry->gpu);
    add_settings(table, entry->problem);
}

static void add_row(ksi_table *table, const ksi_stored_record *entry, bool in_full)
{
    const ksi_stored_leader *best = &entry->leaders[0];
    add_subject(table, entry);
    ksi_table_number(table, best->time_us, 3);
    ksi_table_text(table, entry->method.name);
    add_settings(table, best->config);
    if (!in_full)
        return;
    ksi_table_text(table, entry->method.objective);
    ksi_table_number(table, entry->method.objective ? best->score : NAN, 6);
    ksi_table_number(table, best->spread, 4);
    ksi_text measured_at = {0};
    if (entry->measured_at)
        ksi_print_timestamp(&measured_at, entry->measured_at);
    ksi_table_take(table, &measured_at);
}

static ks_status print_table(const ksi_stored_set *entries, ks_format format, char **text)
{
    static const char *const columns[] = {"family", "gpu",        "problem",   "time_us",
                                          "method", "config",     "objective", "score",
                                          "spread", "measured_at"};
    enum { BRIEF_COLUMNS = 6 };
    bool in_full = format == KS_FORMAT_CSV;
    for (size_t i = 0; i < entries->count; i++)
        in_full |= entries->items[i]->method.objective != NULL;

    ksi_table table = {columns, .column_count = in_full ? KSI_COUNT(columns) : BRIEF_COLUMNS};
    for (size_t i = 0; i < entries->count; i++)
        add_row(&table, entries->items[i], in_full);
    return ksi_table_to_string(&table, format, text);
}

static ks_status print_file(const ksi_stored_set *entries, char **text)
{
    ksi_text file = {0};
    ksi_stored_set_print(&file, entries, NULL);
    return ksi_text_finish(&file, text);
}

ks_status ks_results_export(const ks_results *results, const ks_export_options *given, char **text)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(results);
    ks_export_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    ksi_stored_set entries;
    KSI_TRY(ksi_results_list(results, &options, &entries));

    ks_status status;
    switch (options.format) {
    case KS_FORMAT_JSON:
        status = print_file(&entries, text);
        break;
    case KS_FORMAT_C_HEADER:
        status = ksi_stored_set_export_header(&entries, text);
        break;
    case KS_FORMAT_T4_RESULTS:
    case KS_FORMAT_T4_METADATA:
    case KS_FORMAT_KERNEL_TUNER_CACHE:
        status = ksi_stored_set_export_sheet(&entries, options.format, text);
        break;
    default:
        status = print_table(&entries, options.format, text);
    }
    ksi_stored_set_clear(&entries);
    return status;
}

/* One of the two may be NULL. */
typedef struct change {
    const ksi_stored_record *before, *after;
    double loss; /* the share by which it got worse; infinite if it was lost, or is new */
} change;

static double loss_between(const ksi_stored_record *before, const ksi_stored_record *after)
{
    if (!before || !after)
        return before ? INFINITY : -INFINITY;
    double was = before->leaders[0].score, is = after->leaders[0].score;
    if (was == is)
        return 0;
    return (before->method.maximize ? was - is : is - was) / fmax(fabs(was), DBL_MIN);
}

static int compare_changes(const void *first, const void *second)
{
    const change *a = first, *b = second;
    if (a->loss != b->loss)
        return a->loss > b->loss ? -1 : 1;
    return ksi_stored_compare(a->after ? a->after : a->before, b->after ? b->after : b->before);
}

static void add_change(ksi_table *table, const change *found)
{
    const ksi_stored_record *before = found->before, *after = found->after;
    const ksi_stored_record *either = after ? after : before;
    const char *verdict = found->loss > 0 ? "slower" : found->loss < 0 ? "faster" : "as fast";
    if (either->method.objective)
        verdict = found->loss > 0 ? "worse" : found->loss < 0 ? "better" : "as good";
    ksi_table_text(table, !after ? "lost" : !before ? "new" : verdict);
    add_subject(table, either);
    ksi_table_text(table, either->method.name);
    ksi_table_text(table, either->method.objective ? either->method.objective : "time_us");
    double was = before ? before->leaders[0].score : NAN,
           is = after ? after->leaders[0].score : NAN;
    ksi_table_number(table, was, 3);
    ksi_table_number(table, is, 3);
    ksi_table_number(table, is / was, 3);
    add_settings(table, either->leaders[0].config);
}

static size_t find_changes(const ksi_stored_set *before, const ksi_stored_set *after, double noise,
                           change *changes)
{
    size_t count = 0;
    for (size_t i = 0; i < before->count; i++) {
        const ksi_stored_record *old = before->items[i], *new = ksi_stored_set_find(after, old);
        double loss = loss_between(old, new);
        bool other_winner = new &&strcmp(old->leaders[0].config, new->leaders[0].config) != 0;
        if (!new || fabs(loss) > noise || (noise == 0 && other_winner))
            changes[count++] = (change){old, new, loss};
    }
    for (size_t i = 0; i < after->count; i++)
        if (!ksi_stored_set_find(before, after->items[i]))
            changes[count++] = (change){NULL, after->items[i], loss_between(NULL, after->items[i])};
    qsort(changes, count, sizeof *changes, compare_changes);
    return count;
}

static ks_status print_changes(const ksi_stored_set *before, const ksi_stored_set *after,
                               const ks_diff_options *options, char **text, size_t *regressions)
{
    change *changes = calloc(before->count + after->count + 1, sizeof *changes);
    if (!changes)
        return ksi_out_of_memory();
    static const char *const columns[] = {"change",    "family", "gpu",   "problem", "method",
                                          "objective", "before", "after", "ratio",   "config"};
    ksi_table table = {columns, .column_count = KSI_COUNT(columns)};
    size_t count = find_changes(before, after, options->noise, changes);
    for (size_t i = 0; i < count; i++) {
        add_change(&table, &changes[i]);
        *regressions += changes[i].loss > 0;
    }
    free(changes);
    return ksi_table_to_string(&table, options->format, text);
}

ks_status ks_results_diff(const ks_results *before, const ks_results *after,
                          const ks_diff_options *given, char **text, size_t *regressions)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(regressions);
    *regressions = 0;
    KSI_REQUIRE(before);
    KSI_REQUIRE(after);
    ks_diff_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    if (!(options.noise >= 0))
        return ksi_fail(KS_ERROR_ARGUMENT, "noise must not be negative; 0.03 stands for 3%%");

    ksi_stored_set old, new = {0};
    ks_status status = ksi_results_list(before, NULL, &old);
    if (status == KS_OK)
        status = ksi_results_list(after, NULL, &new);
    if (status == KS_OK)
        status = print_changes(&old, &new, &options, text, regressions);
    ksi_stored_set_clear(&old);
    ksi_stored_set_clear(&new);
    return status;
}
