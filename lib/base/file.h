/* Whole files. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/status.h"

enum { KSI_MAX_FILE_BYTES = 512 << 20 }; /* after gunzip */

/* Reads a file, gzipped or not, and ends it with a NUL that `size` does not count.
 * KS_ERROR_NOT_FOUND if there is no such file. */
ks_status ksi_read_file(const char *path, char **data, size_t *size);

/* The same for a file that others may be saving. It is read again if it has changed meanwhile,
 * since a save by another user than its owner rewrites the very file that is open here. */
ks_status ksi_read_shared_file(const char *path, char **data, size_t *size);

/* Unlike realpath(), this also finds where a link to a file that is yet to be made points. False,
 * with errno set, on failure. */
bool ksi_follow_links(const char *path, char target[PATH_MAX]);

/* False, with errno set, if not all of it was written. */
bool ksi_write_all(int descriptor, const void *data, size_t size);

/* As mkdir -p. */
ks_status ksi_make_directories(const char *path, mode_t mode);

/* Fails with "cannot <action> <path>: <what errno says>". */
ks_status ksi_fail_errno(const char *action, const char *path);

/* The length of the UTF-8 byte-order mark at the start of `data`: 3 or 0. */
size_t ksi_bom_length(const char *data, size_t size);
