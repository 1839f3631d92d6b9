/* Saving a ks_results: its unsaved records are merged into whatever its file holds by then. */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/numbers.h"
#include "base/replace.h"
#include "results/layers.h"
#include "results/results_file.h"

static const double short_wait = 0.25; /* seconds, for the lock */

static ks_status print_file(const ksi_stored_set *records, const char *unknown, const char *path,
                            ksi_text *text)
{
    ksi_results_file_print(text, records, unknown);
    if (text->failed)
        return ksi_out_of_memory();
    if (text->length > KSI_MAX_FILE_BYTES)
        return ksi_fail(KS_ERROR_LIMIT, "%s would hold more than the limit of %d MiB", path,
                        KSI_MAX_FILE_BYTES >> 20);
    return KS_OK;
}

/* The additions go through their text, so that nothing is written that cannot be read back. */
static ks_status merge_as_read_back(const layer *file, const ksi_stored_set *additions,
                                    ksi_stored_set *records)
{
    ksi_text text = {0};
    ksi_stored_set read_back = {0};
    ks_status status = print_file(additions, NULL, file->path, &text);
    if (status == KS_OK)
        status = ksi_results_file_parse(text.data, text.length, file->name, &read_back, NULL);
    if (status == KS_OK)
        status = ksi_stored_set_merge(records, &read_back, KSI_NEWEST_WINS);
    ksi_stored_set_clear(&read_back);
    free(text.data);
    return status;
}

/* Under the file's lock. `written` gets what the file now holds. */
static ks_status rewrite(const layer *file, const ksi_stored_set *additions,
                         ksi_stored_set *written)
{
    const char *path = file->path;
    char *unknown = NULL;
    ksi_text text = {0};
    ks_status status = ksi_results_load_writable(file, written, &unknown);
    if (status == KS_OK)
        status = merge_as_read_back(file, additions, written);
    if (status == KS_OK)
        status = print_file(written, unknown, path, &text);
    if (status == KS_OK)
        status = ksi_save_file(path, text.data, text.length);
    free(unknown);
    free(text.data);
    return status;
}

/* Other threads may have added more since `saved` was copied. */
static void mark_saved(ks_results *results, const ksi_stored_set *saved)
{
    ksi_results_begin_change(results);
    ksi_stored_set *unsaved = &results->unsaved;
    size_t kept = 0;
    for (size_t i = 0; i < unsaved->count; i++) {
        if (ksi_stored_set_find(saved, unsaved->items[i]) == unsaved->items[i])
            ksi_stored_release(unsaved->items[i]);
        else
            unsaved->items[kept++] = unsaved->items[i];
    }
    unsaved->count = kept;
    ksi_results_end_change(results);
}

static ks_status merge_into_file(ks_results *results, double patience, ksi_stored_set *additions,
                                 ksi_stored_set *written)
{
    ksi_lock(&results->lock);
    ks_status status = ksi_stored_set_merge(additions, &results->unsaved, KSI_FIRST_WINS);
    ksi_unlock(&results->lock);
    KSI_TRY(status);

    ksi_file_lock lock;
    KSI_TRY(ksi_file_lock_take(results->layers[0].path, patience, &lock));
    status = rewrite(&results->layers[0], additions, written);
    ksi_file_lock_drop(&lock);
    KSI_TRY(status);

    mark_saved(results, additions);
    return ksi_results_install(results, written, 1);
}

/* Waits up to `patience` seconds for other writers. */
static ks_status save(ks_results *results, double patience)
{
    ksi_stored_set additions = {0}, written = {0};
    ksi_lock(&results->file_lock);
    ks_status status = merge_into_file(results, patience, &additions, &written);
    ksi_unlock(&results->file_lock);
    ksi_stored_set_clear(&additions);
    ksi_stored_set_clear(&written);
    return status;
}

static bool has_unsaved(ks_results *results)
{
    ksi_lock(&results->lock);
    bool has = results->unsaved.count > 0;
    ksi_unlock(&results->lock);
    return has;
}

static ks_status require_file(const ks_results *results)
{
    if (!ksi_results_have_file(results))
        return ksi_fail(KS_ERROR_ARGUMENT, "these results were opened without a path to save to");
    return KS_OK;
}

ks_status ks_results_save(ks_results *results)
{
    KSI_REQUIRE(results);
    KSI_TRY(require_file(results));
    if (results->autosavers > 0 && !has_unsaved(results))
        return KS_OK;
    if (!atomic_exchange(&results->was_interrupted, false))
        return save(results, INFINITY);
    ks_status status = save(results, short_wait);
    return status == KS_ERROR_NOT_READY ? KS_ERROR_CANCELLED : status;
}

ks_status ks_results_autosave(ks_results *results)
{
    KSI_REQUIRE(results);
    KSI_TRY(require_file(results));
    KSI_TRY(ksi_check_writable(results->layers[0].path));
    results->autosavers++;
    return KS_OK;
}

void ksi_results_end_autosave(ks_results *results)
{
    results->autosavers--;
}

void ksi_results_warn_if_unwritable(const ks_results *results)
{
    if (ksi_results_have_file(results) && ksi_check_writable(results->layers[0].path) != KS_OK)
        ksi_log(KS_LOG_WARNING, "this run's results will be lost: %s", ks_last_error());
}

/* A save rewrites the whole file, so with many quick problems it would take most of a run. Once
 * saves have taken a second in all, they are spaced out so as to take 5% of the time. */
void ksi_results_checkpoint(ks_results *results)
{
    const double share = 0.05, free_seconds = 1, retry_seconds = 30;
    double start = ksi_now();
    if (!results || results->autosavers == 0 || start < results->next_checkpoint ||
        !has_unsaved(results))
        return;
    ks_status status = save(results, short_wait);
    if (status == KS_ERROR_CANCELLED)
        results->was_interrupted = true;
    double earliest = fmax(results->next_checkpoint, start - free_seconds / share);
    results->next_checkpoint = earliest + (ksi_now() - start) / share;
    if (status != KS_OK && status != KS_ERROR_NOT_READY && status != KS_ERROR_CANCELLED) {
        ksi_log(KS_LOG_WARNING, "the results so far are not saved: %s", ks_last_error());
        results->next_checkpoint = start + retry_seconds;
    }
}
