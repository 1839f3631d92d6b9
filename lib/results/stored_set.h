/* A sorted set of stored records, as one results file or one layer has them. */
#pragma once

#include "results/stored_record.h"

/* Sorted, with one record per key. Starts as {0}, and retains its records. */
typedef struct ksi_stored_set {
    ksi_stored_record **items;
    size_t count, capacity;
} ksi_stored_set;

void ksi_stored_set_clear(ksi_stored_set *set);

/* The record with the key of `like`, or NULL. */
ksi_stored_record *ksi_stored_set_find(const ksi_stored_set *set, const ksi_stored_record *like);

/* In place of any with its key. */
ks_status ksi_stored_set_put(ksi_stored_set *set, ksi_stored_record *stored);

typedef enum ksi_precedence {
    KSI_NEWEST_WINS, /* ties are broken by content, so the order of merges never matters */
    KSI_FIRST_WINS,
} ksi_precedence;

/* On failure `set` is as it was. */
ks_status ksi_stored_set_merge(ksi_stored_set *set, const ksi_stored_set *more, ksi_precedence);

/* To fill a set in any order, append each record's JSON and then sort. Of records with one key, as
 * in a file that was joined by hand or by git, sorting keeps the newest. */
ks_status ksi_stored_set_append(ksi_stored_set *set, json_t *json, const char *source);
ks_status ksi_stored_set_sort(ksi_stored_set *set);
