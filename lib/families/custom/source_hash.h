/* The hash of a kernel's source, of its options, and of every header that it might include. Where
 * the files lie and how their lines end does not count, so results travel between machines. */
#pragma once

#include <sys/stat.h>

#include "model/family.h"

typedef struct ksi_source_text {
    const char *code;
    bool has_file; /* if not, NVRTC takes it to lie in the current directory */
    const json_t *options, *include_dirs; /* arrays of strings */
    const ks_family *family;              /* a parameter's value may name a header */
} ksi_source_text;

typedef struct ksi_header {
    char *path;
    struct stat seen;
} ksi_header;

/* Starts as {0}. */
typedef struct ksi_source_stamp {
    uint64_t hash;
    ksi_header *headers;
    size_t header_count, header_capacity;
} ksi_source_stamp;

/* The parameter that `text`, part of a compiler option, names as "{name}" at its start, or -1. */
int ksi_find_placeholder(const ks_family *family, const char *text);

ks_status ksi_source_stamp_take(const ksi_source_text *text, ksi_source_stamp *stamp);
void ksi_source_stamp_clear(ksi_source_stamp *stamp);

/* The stamp's hash, unless a header has been edited since it was taken. The compiler reads headers
 * afresh, and its cache must not file the new code under the old hash. */
ks_status ksi_source_hash_now(const ksi_source_text *text, const ksi_source_stamp *stamp,
                              uint64_t *hash);
