/* A cache of launches that are ready to be enqueued again, keyed by the bytes of the caller's
 * argument struct.
 *
 * A model makes the same calls in every step. Checking a call's arguments and working out its
 * launch is most of what it costs us, and gives the same result for the same kernel. Uninitialized
 * padding in a struct can cause a cache miss, but never a wrong hit. */
#pragma once

#include "model/launch.h"
#include "runtime/launch.h"

/* Once `variant` is set, `request` and `launch` are what was worked out for that kernel. */
typedef struct ksi_repeat {
    const struct ksi_variant *variant;
    ksi_request request;
    ksi_launch launch;
} ksi_repeat;

typedef struct ksi_repeats ksi_repeats;

/* NULL if out of memory. */
ksi_repeats *ksi_repeats_create(void);
void ksi_repeats_destroy(ksi_repeats *repeats);

/* The entry of these arguments, which is this thread's alone until it puts it back. It never waits:
 * it gives NULL if another thread has the entry, and for arguments that have not come lately. */
ksi_repeat *ksi_repeats_take(ksi_repeats *repeats, ksi_call_fn *function, const void *arguments);
void ksi_repeats_put_back(ksi_repeat *repeat);
