/* Sets of entries, and the text of a results file. */
#pragma once

#include "results/entry.h"

#define KSI_RESULTS_FORMAT "\"kernelselect-results\"" /* as JSON */

/* Sorted, with one entry per key. Starts as {0}, and retains its entries. */
typedef struct ksi_entries {
    ksi_entry **items;
    size_t count, capacity;
} ksi_entries;

void ksi_entries_clear(ksi_entries *entries);

/* The entry with the key of `like`, or NULL. */
ksi_entry *ksi_entries_find(const ksi_entries *entries, const ksi_entry *like);

/* In place of any with its key. */
ks_status ksi_entries_put(ksi_entries *entries, ksi_entry *entry);

typedef enum ksi_precedence {
    KSI_NEWEST_WINS, /* ties are broken by content, so the order of merges never matters */
    KSI_FIRST_WINS,
} ksi_precedence;

/* On failure `entries` is as it was. */
ks_status ksi_entries_merge(ksi_entries *entries, const ksi_entries *more, ksi_precedence);

/* Reads a results file's text, which ends with a NUL. `source` names it in messages and entries.
 * `unknown`, unless NULL, gets the file's own members that this build does not know. */
ks_status ksi_entries_parse(const char *text, size_t size, const char *source, ksi_entries *entries,
                            char **unknown);

void ksi_entries_print(ksi_text *text, const ksi_entries *entries, const char *unknown);
