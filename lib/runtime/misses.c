#include "runtime/misses.h"

#include <stdlib.h>

#include "base/table.h"
#include "model/problem.h"

ksi_misses *ksi_misses_create(void)
{
    ksi_misses *misses = calloc(1, sizeof *misses); /* its pages are not touched until used */
    if (misses)
        pthread_mutex_init(&misses->lock, NULL);
    return misses;
}

void ksi_misses_destroy(ksi_misses *misses)
{
    if (!misses)
        return;
    for (uint32_t miss = 1; miss <= misses->count; miss++)
        ks_family_release((ks_family *)misses->problems[miss].family);
    pthread_mutex_destroy(&misses->lock);
    free(misses);
}

uint32_t ksi_misses_note(ksi_misses *misses, const ks_problem *problem)
{
    pthread_mutex_lock(&misses->lock);
    size_t at = ksi_problem_hash(problem) % KSI_COUNT(misses->by_hash);
    while (misses->by_hash[at] &&
           !ksi_problem_equal(&misses->problems[misses->by_hash[at]], problem))
        at = (at + 1) % KSI_COUNT(misses->by_hash);

    if (!misses->by_hash[at] && misses->count + 1 < KSI_MAX_MISSES) {
        misses->by_hash[at] = (uint16_t)++misses->count;
        misses->problems[misses->count] = *problem;
        ksi_retain(problem->family);
    } else if (!misses->by_hash[at] && !misses->overflowed) {
        misses->overflowed = true;
        ksi_log(KS_LOG_WARNING, "%u problems had no exact record; further ones are not counted",
                misses->count);
    }
    uint32_t miss = misses->by_hash[at];
    pthread_mutex_unlock(&misses->lock);
    return miss;
}

uint32_t ksi_misses_count(ksi_misses *misses)
{
    pthread_mutex_lock(&misses->lock);
    uint32_t count = misses->count;
    pthread_mutex_unlock(&misses->lock);
    return count;
}

typedef struct tally {
    const ks_problem *problem;
    uint64_t launches;
} tally;

static int compare_tallies(const void *first, const void *second)
{
    const tally *a = first, *b = second;
    if (a->launches != b->launches)
        return a->launches > b->launches ? -1 : 1;
    return a->problem < b->problem ? -1 : 1; /* in the order in which they came */
}

static ks_status print_workload(const ks_family *family, const tally *tallies, size_t count,
                                char **text)
{
    const char *columns[KSI_MAX_SIZES + KSI_MAX_TRAITS + 1];
    ksi_table table = {.columns = columns};
    for (size_t i = 0; i < family->size_count; i++)
        columns[table.column_count++] = family->sizes[i].name;
    for (size_t i = 0; i < family->trait_count; i++)
        columns[table.column_count++] = family->traits[i].name;
    columns[table.column_count++] = "weight";

    for (const tally *row = tallies; row < tallies + count; row++) {
        for (size_t i = 0; i < family->size_count; i++)
            ksi_table_number(&table, (double)row->problem->size[i], 0);
        for (size_t i = 0; i < family->trait_count; i++)
            ksi_table_text(&table, family->traits[i].values[row->problem->trait[i]]);
        ksi_table_number(&table, (double)row->launches, 0);
    }
    return ksi_table_to_string(&table, KS_FORMAT_CSV, text);
}

ks_status ksi_misses_export(ksi_misses *misses, const ks_family *family,
                            const ksi_record_index *records, const ks_device *device, char **text)
{
    uint32_t known = ksi_misses_count(misses); /* a problem never changes once it is noted */
    tally *tallies = calloc(known + 1, sizeof *tallies);
    if (!tallies)
        return ksi_out_of_memory();
    size_t count = 0;
    for (uint32_t miss = 1; miss <= known; miss++) {
        tally next = {&misses->problems[miss], 0};
        if (next.problem->family != family || ksi_index_find(records, device, next.problem, NULL))
            continue;
        for (size_t stripe = 0; stripe < KSI_MISS_STRIPES; stripe++)
            next.launches += misses->launches[stripe][miss];
        if (next.launches > 0)
            tallies[count++] = next;
    }
    qsort(tallies, count, sizeof *tallies, compare_tallies);
    ks_status status = print_workload(family, tallies, count, text);
    free(tallies);
    return status;
}
