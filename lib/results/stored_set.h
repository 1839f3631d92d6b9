/* Sets of entries, and the text of a results file. */
#pragma once

#include <kernelselect/results.h>

#include "results/stored_record.h"

#define KSI_RESULTS_FORMAT "\"kernelselect-results\"" /* as JSON */

/* Sorted, with one entry per key. Starts as {0}, and retains its entries. */
typedef struct ksi_stored_set {
    ksi_stored_record **items;
    size_t count, capacity;
} ksi_stored_set;

void ksi_stored_set_clear(ksi_stored_set *entries);

/* The entry with the key of `like`, or NULL. */
ksi_stored_record *ksi_stored_set_find(const ksi_stored_set *entries,
                                       const ksi_stored_record *like);

/* In place of any with its key. */
ks_status ksi_stored_set_put(ksi_stored_set *entries, ksi_stored_record *entry);

typedef enum ksi_precedence {
    KSI_NEWEST_WINS, /* ties are broken by content, so the order of merges never matters */
    KSI_FIRST_WINS,
} ksi_precedence;

/* On failure `entries` is as it was. */
ks_status ksi_stored_set_merge(ksi_stored_set *entries, const ksi_stored_set *more, ksi_precedence);

/* Reads a results file's text, which ends with a NUL. `source` names it in messages and entries.
 * `unknown`, unless NULL, gets the file's own members that this build does not know. */
ks_status ksi_stored_set_parse(const char *text, size_t size, const char *source,
                               ksi_stored_set *entries, char **unknown);

void ksi_stored_set_print(ksi_text *text, const ksi_stored_set *entries, const char *unknown);
