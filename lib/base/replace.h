/* Replacing a file's contents whole or not at all, by writing a temporary file beside it, the
 * draft, and renaming that. */
#pragma once

#include <sys/types.h>

#include "base/status.h"

/* Readers see the old contents or the new, whenever the writer dies. A symbolic link is followed.
 * An existing file keeps its owner, group, permissions, extended attributes and other names; a new
 * one gets `mode`, less the umask. A device, a pipe or a directory is never replaced. */
ks_status ksi_replace_file(const char *path, const void *data, size_t size, mode_t mode);

/* The same for a user's file, which is refused if it is read-only. It is gzipped if it was before,
 * or if it is new and named *.gz. */
ks_status ksi_save_file(const char *path, const void *data, size_t size);

/* Whether a save could make its draft and replace the file. Folders may be missing. */
ks_status ksi_check_writable(const char *path);

/* Only for a caller who knows that nobody else is writing the file. */
void ksi_remove_drafts(const char *path);
