/* Results, and what changed between two of them, as text. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sized.h"
#include "base/table.h"
#include "base/timestamp.h"
#include "interchange/foreign_writer.h"
#include "model/config.h"
#include "results/results.h"
#include "results/results_file.h"

/* A problem or a configuration, spelled as the command line takes it. */
static void add_settings(ksi_table *table, json_t *settings)
{
    ksi_text text = {.failed = !settings};
    const char *name;
    json_t *value;
    json_object_foreach (settings, name, value) {
        ksi_text_printf(&text, "%s%s=", text.length > 0 ? "," : "", name);
        int64_t whole;
        if (ksi_json_integer(value, &whole))
            ksi_text_printf(&text, "%lld", (long long)whole);
        else if (json_is_string(value))
            ksi_text_printf(&text, "%s", json_string_value(value));
        else
            ksi_json_print(&text, value);
    }
    ksi_table_take(table, &text);
}

static void add_winner(ksi_table *table, const ksi_stored_record *stored)
{
    json_t *config = ksi_unpack_object(stored->leaders[0].config);
    add_settings(table, config);
    json_decref(config);
}

static void add_subject(ksi_table *table, const ksi_stored_record *stored)
{
    ksi_table_text(table, stored->family);
    ksi_table_text(table, stored->gpu);
    add_settings(table, stored->problem);
}

static void add_row(ksi_table *table, const ksi_stored_record *stored, bool in_full)
{
    const ksi_stored_leader *best = &stored->leaders[0];
    add_subject(table, stored);
    ksi_table_number(table, best->time_us, 3);
    ksi_table_text(table, stored->method.name);
    add_winner(table, stored);
    if (!in_full)
        return;
    ksi_table_text(table, stored->method.objective);
    ksi_table_number(table, stored->method.objective ? best->score : NAN, 6);
    ksi_table_number(table, best->spread, 4);
    ksi_text measured_at = {0};
    if (stored->measured_at)
        ksi_print_timestamp(&measured_at, stored->measured_at);
    ksi_table_take(table, &measured_at);
}

static ks_status print_table(const ksi_stored_set *set, ks_format format, char **text)
{
    static const char *const columns[] = {"family", "gpu",        "problem",   "time_us",
                                          "method", "config",     "objective", "score",
                                          "spread", "measured_at"};
    enum { BRIEF_COLUMNS = 6 };
    bool in_full = format == KS_FORMAT_CSV;
    for (size_t i = 0; i < set->count; i++)
        in_full |= set->items[i]->method.objective != NULL;

    ksi_table table = {columns, .column_count = in_full ? KSI_COUNT(columns) : BRIEF_COLUMNS};
    for (size_t i = 0; i < set->count; i++)
        add_row(&table, set->items[i], in_full);
    return ksi_table_to_string(&table, format, text);
}

static ks_status print_file(const ksi_stored_set *set, char **text)
{
    ksi_text file = {0};
    ksi_results_file_print(&file, set, NULL);
    return ksi_text_finish(&file, text);
}

ks_status ks_results_export(const ks_results *results, const ks_export_options *given, char **text)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(results);
    ks_export_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    ksi_stored_set set;
    KSI_TRY(ksi_results_list(results, &options, &set));

    ks_status status;
    switch (options.format) {
    case KS_FORMAT_JSON:
        status = print_file(&set, text);
        break;
    case KS_FORMAT_C_HEADER:
        status = ksi_stored_set_export_header(&set, text);
        break;
    case KS_FORMAT_T4_RESULTS:
    case KS_FORMAT_T4_METADATA:
    case KS_FORMAT_KERNEL_TUNER_CACHE:
        status = ksi_stored_set_export_sheet(&set, options.format, text);
        break;
    default:
        status = print_table(&set, options.format, text);
    }
    ksi_stored_set_clear(&set);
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
    add_winner(table, either);
}

/* For a built-in family, a parameter that is left out is the same as its default written out. */
static bool have_same_winner(const ksi_stored_record *a, const ksi_stored_record *b)
{
    ks_config ours, theirs;
    if (a->builtin && ksi_config_from_packed(a->builtin, a->leaders->config, &ours) == KS_OK &&
        ksi_config_from_packed(a->builtin, b->leaders->config, &theirs) == KS_OK)
        return ksi_config_equal(&ours, &theirs);

    json_t *first = ksi_unpack_object(a->leaders->config), *value;
    json_t *second = ksi_unpack_object(b->leaders->config);
    bool same = json_object_size(first) == json_object_size(second);
    const char *name;
    json_object_foreach (first, name, value) {
        const json_t *other = json_object_get(second, name);
        ks_value x, y;
        bool are_scalars = ksi_value_from_json(value, &x) && ksi_value_from_json(other, &y);
        same &= are_scalars ? ksi_value_equal(&x, &y) : json_equal(value, other);
    }
    json_decref(first);
    json_decref(second);
    return same;
}

static size_t find_changes(const ksi_stored_set *before, const ksi_stored_set *after, double noise,
                           change *changes)
{
    size_t count = 0;
    for (size_t i = 0; i < before->count; i++) {
        const ksi_stored_record *old = before->items[i], *new = ksi_stored_set_find(after, old);
        double loss = loss_between(old, new);
        if (!new || fabs(loss) > noise || (noise == 0 && !have_same_winner(old, new)))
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
