/* One writer at a time for a file, among threads, processes and users. A lock ends with its
 * holder's process at the latest, and a forked child does not inherit it. */
#pragma once

#include <limits.h>

#include "base/status.h"

/* Must stay at one address while it is held. */
typedef struct ksi_file_lock {
    int descriptor;
    struct ksi_file_lock *next;
    char path[PATH_MAX + sizeof ".lock"]; /* empty if the file itself is locked */
} ksi_file_lock;

/* For a file that is replaced by renaming, so the lock is on FILE.lock. Makes the file's directory
 * if need be, and removes the drafts that killed writers have left there. KS_ERROR_NOT_READY after
 * `seconds` (INFINITY: never), and KS_ERROR_CANCELLED if the host handles a SIGINT meanwhile. */
ks_status ksi_file_lock_take(const char *path, double seconds, ksi_file_lock *lock);

/* For a file that exists and is appended to. False, at once, if another has the lock. */
bool ksi_file_lock_try_in_place(const char *path, ksi_file_lock *lock);

/* Does nothing if the descriptor is -1. */
void ksi_file_lock_drop(ksi_file_lock *lock);
