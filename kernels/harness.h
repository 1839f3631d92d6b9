/* The argument of the harness kernel, shared by the host and the GPU. */
#pragma once

enum { HARNESS_THREADS = 256 };

typedef enum harness_job {
    HARNESS_COUNT,  /* adds 1 to each of `count` words of `data` */
    HARNESS_FILL,   /* `count` bell-shaped elements into `data` */
    HARNESS_GUARD,  /* paints the guard bands around `data` */
    HARNESS_SPREAD, /* `copies` copies of `count` bytes from `other`, one after another in `data` */
    HARNESS_EVICT,  /* reads `count` bytes of zeros, which pushes all else out of L2 */
    HARNESS_INSPECT, /* checks the guard bands, and `data` against `other` unless that is null */
    HARNESS_QUOTE,   /* copies the first wrong element and its right value into the verdict */
} harness_job;

/* All zeros if nothing is wrong. The two positions are complemented, for atomicMax() to find the
 * first. */
typedef struct harness_verdict {
    unsigned long long wrong_count;
    unsigned long long first_wrong; /* an element's index */
    unsigned long long first_stray; /* a byte, from the start of the leading guard band */
    double value, right;
    int unwritten;
} harness_verdict;

typedef struct harness_task {
    harness_job job;
    int dtype, other_dtype;
    char *data;
    const char *other;
    long long count, bytes, copies; /* `bytes` is the size of `count` elements */

    double mean, deviation;
    unsigned long long seed;

    long long guard_before, guard_after; /* in bytes */
    unsigned short guard_pattern;
    unsigned char poison;
    double absolute, relative;
    harness_verdict *verdict;
} harness_task;
