/* The argument of the harness kernel, shared by the host and the GPU. */
#pragma once

enum { HARNESS_THREADS = 256, HARNESS_SAMPLES = 1024 };

typedef enum harness_job {
    HARNESS_COUNT,  /* adds 1 to each of `count` words of `data` */
    HARNESS_FILL,   /* `count` bell-shaped elements into `data` */
    HARNESS_GUARD,  /* paints the guard bands around `data` */
    HARNESS_SPREAD, /* `copies` copies of `count` bytes from `other`, one after another in `data` */
    HARNESS_EVICT,  /* reads `count` bytes of zeros, which pushes all else out of L2 */
    HARNESS_INSPECT, /* checks the guard bands */
    HARNESS_COMPARE, /* checks `data` against the right answer in `other` */
    HARNESS_QUOTE,   /* copies the first wrong element and its right value into the verdict */
    HARNESS_SURVEY,  /* fills `survey` about the right answer in `other`; `data` is the initial one
                      */
} harness_job;

/* All zeros if nothing is wrong. The two positions are complemented, for atomicMax() to find the
 * first. */
typedef struct harness_verdict {
    unsigned long long wrong_count;
    unsigned long long first_wrong; /* an element's index */
    unsigned long long first_stray; /* a byte, from the start of the leading guard band */
    double value, right;
    int unwritten, right_unwritten;
} harness_verdict;

/* Starts as all zeros. */
typedef struct harness_survey {
    unsigned long long nan_count, unchanged_count;

    /* The magnitude of one element from each of so many stretches of the array: one that is finite
     * and not zero, if the stretch has any. */
    double magnitudes[HARNESS_SAMPLES];
} harness_survey;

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

    /* Elements that are checked may be members of structs, and need not be aligned. */
    int size, other_size;
    long long stride, other_stride; /* in bytes */
    unsigned long long poison;      /* an element that was not written, if `is_poisoned` */
    int is_poisoned, may_be_nan;
    double absolute, relative;
    harness_verdict *verdict;
    harness_survey *survey;
} harness_task;
