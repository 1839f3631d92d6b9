/* A ks_results, as results.c and saving.c share it. */
#pragma once

#include "base/threads.h"
#include "results/results.h"
#include "results/shipped.h"

enum { CACHED_INDEXES = 16 };

typedef struct layer {
    char *name; /* as it was given; NULL for the buffer, and for a writable layer with no file */
    char *path; /* absolute, since the host may change its directory */
    ksi_stored_set set;
} layer;

typedef struct cached_index {
    ksi_record_index *records;
    ksi_shipped_files shipped; /* those that it was made with */
} cached_index;

struct ks_results {
    ksi_refs refs;
    bool with_shipped;
    atomic_int autosavers;
    _Atomic double next_checkpoint; /* by ksi_now() */
    atomic_bool was_interrupted; /* Ctrl-C ended a checkpoint's wait, so the next save is brief */
    ksi_mutex file_lock;         /* held across reading and writing files; taken first */
    ksi_mutex lock;              /* held briefly, for what follows */

    ksi_stored_set unsaved; /* these are in the writable layer too */
    cached_index indexes[CACHED_INDEXES];
    size_t indexes_made;

    size_t layer_count;
    layer layers[]; /* the writable one first */
};

/* Around a change to what `lock` guards. A forked child goes on using the results, so it must not
 * see one half made. */
void ksi_results_begin_change(ks_results *results);
void ksi_results_end_change(ks_results *results);

/* The writable file may be missing, or empty as mktemp leaves it. `unknown` may be NULL. */
ks_status ksi_results_load_writable(const layer *from, ksi_stored_set *set, char **unknown);

/* Swaps fresh[i] with the records of each of the first `count` layers that has a file. The unsaved
 * records stay. */
ks_status ksi_results_install(ks_results *results, ksi_stored_set *fresh, size_t count);
