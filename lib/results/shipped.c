#include "results/shipped.h"

#include <math.h>

#include "base/embedded.h"
#include "base/threads.h"
#include "families/builtin.h"
#include "results/results_file.h"

typedef struct shipped_file {
    const ksi_embedded_file *embedded;
    ksi_stored_set records; /* only the first, which names the GPU, until it is_parsed */
    bool is_parsed;
} shipped_file;

static ksi_mutex lock;
static shipped_file shipped[8 * sizeof(ksi_shipped_files)];
static size_t shipped_count, embedded_seen;

static ks_status find_files(void)
{
    static const char folder[] = "results/";
    for (; embedded_seen < ksi_embedded_file_count; embedded_seen++) {
        const ksi_embedded_file *embedded = &ksi_embedded_files[embedded_seen];
        if (strncmp(embedded->name, folder, strlen(folder)) != 0)
            continue;
        if (shipped_count == KSI_COUNT(shipped))
            return ksi_fail(KS_ERROR_LIMIT, "at most %zu files can be shipped", shipped_count);
        shipped_file *file = &shipped[shipped_count];
        file->embedded = embedded;
        KSI_TRY(ksi_results_file_peek(embedded->text, embedded->size, "shipped", &file->records));
        shipped_count += file->records.count > 0;
    }
    return KS_OK;
}

static ksi_shipped_files nearest_files(const ks_device *device)
{
    ksi_shipped_files files = 0;
    float least = INFINITY;
    for (size_t i = 0; i < shipped_count; i++) {
        const ksi_stored_record *first = shipped[i].records.items[0];
        const ksi_record sample = {
            .gpu = first->gpu, .capability = first->capability, .sm_count = first->sm_count};
        bool any = !device || device->info.capability == 0;
        float apart =
            any || ksi_record_is_of(&sample, device) ? 0 : ksi_gpu_dissimilarity(&sample, device);
        if (apart < least)
            files = 0;
        if (apart < least || apart == 0)
            files |= (ksi_shipped_files)1 << i;
        least = fminf(least, apart);
    }
    return files;
}

ks_status ksi_shipped_files_for(const char *family, const ks_device *device,
                                ksi_shipped_files *files)
{
    *files = 0;
    if (family && !ksi_builtin_named(family))
        return KS_OK;
    ksi_lock(&lock);
    ksi_delay_fork();
    ks_status status = find_files();
    *files = nearest_files(device);
    ksi_allow_fork();
    ksi_unlock(&lock);
    return status;
}

static ks_status add_file(shipped_file *file, ksi_stored_set *records)
{
    if (!file->is_parsed) {
        ksi_stored_set all;
        KSI_TRY(ksi_results_file_parse(file->embedded->text, file->embedded->size, "shipped", &all,
                                       NULL));
        ksi_stored_set_clear(&file->records);
        file->records = all;
        file->is_parsed = true;
    }
    return ksi_stored_set_merge(records, &file->records, KSI_FIRST_WINS);
}

ks_status ksi_shipped_add(ksi_shipped_files files, ksi_stored_set *records)
{
    ks_status status = KS_OK;
    ksi_lock(&lock);
    ksi_delay_fork();
    for (size_t i = 0; i < shipped_count && status == KS_OK; i++)
        if (files >> i & 1)
            status = add_file(&shipped[i], records);
    ksi_allow_fork();
    ksi_unlock(&lock);
    return status;
}
