/* The layers of a ks_results: opening them, adding records, and looking through them. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/sized.h"
#include "results/filter.h"
#include "results/layers.h"
#include "results/results_file.h"

static ks_status load(const char *path, const char *name, ksi_stored_set *set)
{
    char *text;
    size_t size;
    KSI_TRY(ksi_read_shared_file(path, &text, &size));
    ks_status status = ksi_results_file_parse(text, size, name, set, NULL);
    free(text);
    return status;
}

ks_status ksi_results_load_writable(const layer *from, ksi_stored_set *set, char **unknown)
{
    char *text;
    size_t size = 0;
    ks_status status = ksi_read_shared_file(from->path, &text, &size);
    if (status == KS_OK && size > 0)
        status = ksi_results_file_parse(text, size, from->name, set, unknown);
    free(text);
    return status == KS_ERROR_NOT_FOUND ? KS_OK : status;
}

static ks_status load_buffer(const void *buffer, size_t size, ksi_stored_set *set)
{
    if (size > KSI_MAX_FILE_BYTES)
        return ksi_fail(KS_ERROR_LIMIT, "the buffer holds more than the limit of %d MiB",
                        KSI_MAX_FILE_BYTES >> 20);
    if (size > 0 && ((const char *)buffer)[size - 1] == '\0')
        size--; /* the sizeof of a string literal */
    return ksi_results_file_parse(buffer, size, "buffer", set, NULL);
}

void ksi_results_begin_change(ks_results *results)
{
    ksi_lock(&results->lock);
    ksi_delay_fork();
}

void ksi_results_end_change(ks_results *results)
{
    ksi_allow_fork();
    ksi_unlock(&results->lock);
}

static void forget_indexes(ks_results *results)
{
    for (size_t i = 0; i < CACHED_INDEXES; i++) {
        ksi_index_release(results->indexes[i].records);
        results->indexes[i].records = NULL;
    }
}

static void swap(ksi_stored_set *a, ksi_stored_set *b)
{
    ksi_stored_set first = *a;
    *a = *b;
    *b = first;
}

ks_status ksi_results_install(ks_results *results, ksi_stored_set *fresh, size_t count)
{
    ksi_results_begin_change(results);
    ks_status status = ksi_stored_set_merge(&fresh[0], &results->unsaved, KSI_NEWEST_WINS);
    for (size_t i = 0; i < count && status == KS_OK; i++)
        if (results->layers[i].path)
            swap(&results->layers[i].set, &fresh[i]);
    forget_indexes(results);
    ksi_results_end_change(results);
    return status;
}

ks_status ks_results_reload(ks_results *results)
{
    KSI_REQUIRE(results);
    ksi_stored_set *fresh = calloc(results->layer_count, sizeof *fresh);
    if (!fresh)
        return ksi_out_of_memory();

    ksi_lock(&results->file_lock);
    ks_status status = KS_OK;
    for (size_t i = 0; i < results->layer_count && status == KS_OK; i++) {
        const layer *each = &results->layers[i];
        if (each->path)
            status = i == 0 ? ksi_results_load_writable(each, &fresh[i], NULL)
                            : load(each->path, each->name, &fresh[i]);
    }
    if (status == KS_OK)
        status = ksi_results_install(results, fresh, results->layer_count);
    ksi_unlock(&results->file_lock);

    for (size_t i = 0; i < results->layer_count; i++)
        ksi_stored_set_clear(&fresh[i]);
    free(fresh);
    return status;
}

static ks_status name_layer(layer *named, const char *name)
{
    if (!name)
        return KS_OK;
    char directory[PATH_MAX] = "";
    if (name[0] != '/' && !getcwd(directory, sizeof directory))
        return ksi_fail_errno("find", name);
    ksi_text path = {0};
    ksi_text_printf(&path, "%s%s%s", directory, *directory ? "/" : "", name);
    KSI_TRY(ksi_text_finish(&path, &named->path));
    return ksi_copy_string(name, &named->name);
}

static ks_status fill_layers(ks_results *results, const ks_results_options *options)
{
    KSI_TRY(name_layer(&results->layers[0], options->path));
    for (size_t i = 0; i < options->read_only_count; i++) {
        if (!options->read_only[i])
            return ksi_fail(KS_ERROR_ARGUMENT, "read_only[%zu] is NULL", i);
        KSI_TRY(name_layer(&results->layers[1 + i], options->read_only[i]));
    }
    if (options->buffer)
        KSI_TRY(load_buffer(options->buffer, options->buffer_size,
                            &results->layers[results->layer_count - 1].set));
    return ks_results_reload(results);
}

ks_status ks_results_open(const ks_results_options *given, ks_results **results)
{
    KSI_REQUIRE_OUT(results);
    ks_results_options options;
    KSI_TRY(KSI_READ_SIZED(&options, given));
    if (options.read_only_count > 0)
        KSI_REQUIRE(options.read_only);
    if (options.buffer_size > 0)
        KSI_REQUIRE(options.buffer);
    if (options.path && !*options.path)
        return ksi_fail(KS_ERROR_ARGUMENT, "the path of the results file is empty");
    if (options.read_only_count > UINT16_MAX)
        return ksi_fail(KS_ERROR_LIMIT, "results have at most %d read-only files", UINT16_MAX);

    size_t layer_count = 1 + options.read_only_count + 1;
    ks_results *opened = calloc(1, sizeof *opened + layer_count * sizeof *opened->layers);
    if (!opened)
        return ksi_out_of_memory();
    opened->refs = 1;
    opened->with_shipped = !options.without_shipped;
    opened->layer_count = layer_count;
    opened->next_checkpoint = -INFINITY;

    ks_status status = fill_layers(opened, &options);
    if (status == KS_OK)
        *results = opened;
    else
        ks_results_release(opened);
    return status;
}

bool ksi_results_have_file(const ks_results *results)
{
    return results->layers[0].path;
}

ks_status ksi_results_merge_set(ks_results *results, const ksi_stored_set *more)
{
    ksi_results_begin_change(results);
    ks_status status = ksi_stored_set_merge(&results->unsaved, more, KSI_NEWEST_WINS);
    if (status == KS_OK)
        status = ksi_stored_set_merge(&results->layers[0].set, more, KSI_NEWEST_WINS);
    forget_indexes(results);
    ksi_results_end_change(results);
    return status;
}

ks_status ks_results_merge(ks_results *results, const char *path)
{
    KSI_REQUIRE(results);
    KSI_REQUIRE(path);
    ksi_stored_set more;
    KSI_TRY(load(path, path, &more));
    ks_status status = ksi_results_merge_set(results, &more);
    ksi_stored_set_clear(&more);
    return status;
}

ks_status ksi_results_merge_record(ks_results *results, const ksi_record *record)
{
    ksi_stored_record *stored;
    KSI_TRY(ksi_stored_from_record(record, "memory", &stored));
    ks_status status = ksi_results_merge_set(results, &(ksi_stored_set){&stored, .count = 1});
    ksi_stored_release(stored);
    return status;
}

ks_status ksi_results_add(ks_results *results, const ksi_record *record)
{
    ksi_stored_record *stored;
    KSI_TRY(ksi_stored_from_record(record, "memory", &stored));
    ksi_results_begin_change(results);

    /* The record it replaces may come from a machine whose clock is ahead. */
    const ksi_stored_record *old = ksi_stored_set_find(&results->layers[0].set, stored);
    if (old)
        stored->measured_at = ksi_max(stored->measured_at, old->measured_at + 1);

    ks_status status = ksi_stored_set_put(&results->unsaved, stored);
    if (status == KS_OK)
        status = ksi_stored_set_put(&results->layers[0].set, stored);
    forget_indexes(results);
    ksi_results_end_change(results);
    ksi_stored_release(stored);
    return status;
}

static ks_status find_shipped(const ks_results *results, const char *family,
                              const ks_device *device, ksi_shipped_files *files)
{
    *files = 0;
    return results->with_shipped ? ksi_shipped_files_for(family, device, files) : KS_OK;
}

ks_status ksi_results_list(const ks_results *results, const ks_export_options *filter,
                           ksi_stored_set *listed)
{
    *listed = (ksi_stored_set){0};
    ksi_shipped_files shipped;
    ks_status status = find_shipped(results, filter ? filter->family : NULL, NULL, &shipped);
    ksi_lock((ksi_mutex *)&results->lock);
    for (size_t i = 0; i < results->layer_count && status == KS_OK; i++)
        status = ksi_stored_set_merge(listed, &results->layers[i].set, KSI_FIRST_WINS);
    ksi_unlock((ksi_mutex *)&results->lock);
    if (status == KS_OK)
        status = ksi_shipped_add(shipped, listed);
    if (status == KS_OK && filter)
        status = ksi_stored_set_filter(listed, filter);
    if (status != KS_OK)
        ksi_stored_set_clear(listed);
    return status;
}

static ks_status make_index(const ks_results *results, const ks_family *family,
                            ksi_shipped_files files, ksi_record_index **records)
{
    size_t count = results->layer_count;
    const ksi_stored_set **layers = calloc(count + 1, sizeof(ksi_stored_set *));
    if (!layers)
        return ksi_out_of_memory();
    ksi_stored_set shipped = {0};
    for (size_t i = 0; i < count; i++)
        layers[i] = &results->layers[i].set;
    layers[count] = &shipped;
    ks_status status = ksi_shipped_add(files, &shipped);
    if (status == KS_OK)
        status = ksi_index_create(family, layers, count + 1, records);
    ksi_stored_set_clear(&shipped);
    free(layers);
    return status;
}

static ks_status find_or_make_index(ks_results *results, const ks_family *family,
                                    ksi_shipped_files shipped, ksi_record_index **records)
{
    for (size_t i = 0; i < CACHED_INDEXES; i++) {
        const cached_index *cached = &results->indexes[i];
        if (cached->records && ksi_index_family(cached->records) == family &&
            cached->shipped == shipped) {
            *records = ksi_index_retain(cached->records);
            return KS_OK;
        }
    }
    KSI_TRY(make_index(results, family, shipped, records));
    ksi_delay_fork();
    cached_index *oldest = &results->indexes[results->indexes_made++ % CACHED_INDEXES];
    ksi_index_release(oldest->records);
    *oldest = (cached_index){ksi_index_retain(*records), shipped};
    ksi_allow_fork();
    return KS_OK;
}

ks_status ksi_results_index(const ks_results *results, const ks_family *family,
                            const ks_device *device, ksi_record_index **records)
{
    *records = NULL;
    ksi_shipped_files shipped;
    KSI_TRY(find_shipped(results, family->name, device, &shipped));
    ksi_lock((ksi_mutex *)&results->lock);
    ks_status status = find_or_make_index((ks_results *)results, family, shipped, records);
    ksi_unlock((ksi_mutex *)&results->lock);
    return status;
}

ks_results *ksi_results_retain(const ks_results *results)
{
    return ksi_retain(results);
}

void ks_results_release(ks_results *results)
{
    if (!results || !ksi_unref(&results->refs))
        return;
    forget_indexes(results);
    ksi_stored_set_clear(&results->unsaved);
    for (size_t i = 0; i < results->layer_count; i++) {
        ksi_stored_set_clear(&results->layers[i].set);
        free(results->layers[i].name);
        free(results->layers[i].path);
    }
    free(results);
}
