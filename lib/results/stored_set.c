#include "results/stored_set.h"

#include <stdlib.h>

#include "base/array.h"

void ksi_stored_set_clear(ksi_stored_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        ksi_stored_release(set->items[i]);
    free(set->items);
    *set = (ksi_stored_set){0};
}

/* The index of the first record that is not before `like`. */
static size_t position_of(const ksi_stored_set *set, const ksi_stored_record *like)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ksi_stored_compare(set->items[middle], like) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

ksi_stored_record *ksi_stored_set_find(const ksi_stored_set *set, const ksi_stored_record *like)
{
    size_t at = position_of(set, like);
    bool found = at < set->count && ksi_stored_compare(set->items[at], like) == 0;
    return found ? set->items[at] : NULL;
}

ks_status ksi_stored_set_put(ksi_stored_set *set, ksi_stored_record *stored)
{
    KSI_TRY(KSI_RESERVE(set->items, set->capacity, set->count + 1));
    size_t at = position_of(set, stored);
    ksi_stored_record *old = ksi_stored_set_find(set, stored);
    if (!old)
        memmove(set->items + at + 1, set->items + at,
                (set->count++ - at) * sizeof(ksi_stored_record *));
    set->items[at] = ksi_retain(stored);
    ksi_stored_release(old);
    return KS_OK;
}

/* Of two records with one key. NULL if out of memory. */
static ksi_stored_record *newest(ksi_stored_record *a, ksi_stored_record *b)
{
    if (a == b || a->measured_at != b->measured_at)
        return a->measured_at > b->measured_at ? a : b;

    /* Other tools' files carry no date, and a longer run of theirs should replace a shorter. */
    double lead = b->leaders[0].score - a->leaders[0].score;
    if (lead != 0)
        return (lead > 0) != a->method.maximize ? a : b;
    ksi_text first = {0}, second = {0};
    ksi_stored_print(&first, a);
    ksi_stored_print(&second, b);
    ksi_stored_record *winner = NULL;
    if (!first.failed && !second.failed)
        winner = strcmp(first.data, second.data) >= 0 ? a : b;
    free(first.data);
    free(second.data);
    return winner;
}

ks_status ksi_stored_set_merge(ksi_stored_set *set, const ksi_stored_set *more,
                               ksi_precedence precedence)
{
    ksi_stored_set merged = {0};
    KSI_TRY(KSI_RESERVE(merged.items, merged.capacity, set->count + more->count));
    for (size_t i = 0, j = 0; i < set->count || j < more->count;) {
        int order = i == set->count    ? 1
                    : j == more->count ? -1
                                       : ksi_stored_compare(set->items[i], more->items[j]);
        ksi_stored_record *next = order <= 0 ? set->items[i] : more->items[j];
        if (order == 0 && precedence == KSI_NEWEST_WINS)
            next = newest(next, more->items[j]);
        if (!next) {
            ksi_stored_set_clear(&merged);
            return ksi_out_of_memory();
        }
        merged.items[merged.count++] = ksi_retain(next);
        i += order <= 0;
        j += order >= 0;
    }
    ksi_stored_set_clear(set);
    *set = merged;
    return KS_OK;
}

static int compare_items(const void *a, const void *b)
{
    return ksi_stored_compare(*(ksi_stored_record *const *)a, *(ksi_stored_record *const *)b);
}

ks_status ksi_stored_set_append(ksi_stored_set *set, json_t *json, const char *source)
{
    KSI_TRY(KSI_RESERVE(set->items, set->capacity, set->count + 1));
    KSI_TRY(ksi_stored_from_json(json, source, &set->items[set->count]));
    set->count++;
    return KS_OK;
}

ks_status ksi_stored_set_sort(ksi_stored_set *set)
{
    ksi_stored_record **items = set->items;
    size_t ordered = 1;
    while (ordered < set->count && compare_items(&items[ordered - 1], &items[ordered]) < 0)
        ordered++;
    if (ordered >= set->count)
        return KS_OK;

    qsort(items, set->count, sizeof(ksi_stored_record *), compare_items);
    ks_status status = KS_OK;
    size_t last = 0;
    for (size_t i = 1; i < set->count; i++) {
        if (ksi_stored_compare(items[last], items[i]) != 0) {
            items[++last] = items[i];
            continue;
        }
        ksi_stored_record *winner = newest(items[last], items[i]);
        if (!winner) {
            status = ksi_out_of_memory();
            winner = items[last];
        }
        ksi_stored_release(winner == items[i] ? items[last] : items[i]);
        items[last] = winner;
    }
    set->count = last + 1;
    return status;
}
