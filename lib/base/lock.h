/* One writer at a time for a file that is replaced by renaming, among threads and processes. */
#pragma once

#include <limits.h>

#include "base/status.h"

typedef struct ksi_file_lock {
    int descriptor;
    char path[PATH_MAX + sizeof ".lock"];
} ksi_file_lock;

/* Waits for the lock, which ends with its holder's process at the latest. Makes the file's
 * directory if need be, and removes the drafts that killed writers have left there. */
ks_status ksi_file_lock_take(const char *path, ksi_file_lock *lock);
void ksi_file_lock_drop(ksi_file_lock *lock);
