#include "runtime/repeats.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/hash.h"

enum { SLOTS = 1024, MOST_ARGUMENT_BYTES = 496 };

typedef struct slot {
    ksi_repeat repeat; /* first, so that its address is the slot's */
    atomic_bool is_taken;
    ksi_call_fn *function;
    unsigned char arguments[MOST_ARGUMENT_BYTES];
} slot;

/* Hashes of argument structs. They are only hints, so threads may race on them. With them a call
 * with new arguments need not touch the slot itself, which would miss the CPU's cache. */
typedef struct slot_tags {
    _Atomic uint32_t kept, latest; /* of the arguments in the slot, and of the last to ask for it */
} slot_tags;

struct ksi_repeats {
    slot_tags tags[SLOTS];
    slot slots[SLOTS];
};

/* From mmap(), since launches must be aligned, and the pages of unused slots should cost
 * nothing. */
ksi_repeats *ksi_repeats_create(void)
{
    void *pages =
        mmap(NULL, sizeof(ksi_repeats), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void ksi_repeats_destroy(ksi_repeats *repeats)
{
    if (repeats)
        munmap(repeats, sizeof *repeats);
}

/* Fletcher's checksum over words, which takes a cycle for each. */
static uint64_t hash_of(const unsigned char *bytes, size_t size)
{
    uint64_t word, sum = 0, sum_of_sums = 0;
#pragma GCC unroll 4
    for (size_t at = 0; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        sum += word;
        sum_of_sums += sum;
    }
    return ksi_mix(sum_of_sums ^ ksi_mix(sum));
}

/* Arguments get a slot only when they ask for it twice in a row. So a call on buffers that are
 * used once never evicts a launch that is repeated. */
static bool may_have_slot(slot_tags *tags, uint32_t tag)
{
    uint32_t before = atomic_load_explicit(&tags->latest, memory_order_relaxed);
    if (before == tag)
        return true;
    atomic_store_explicit(&tags->latest, tag, memory_order_relaxed);
    return atomic_load_explicit(&tags->kept, memory_order_relaxed) == tag;
}

ksi_repeat *ksi_repeats_take(ksi_repeats *repeats, ksi_call_fn *function, const void *arguments)
{
    size_t size;
    memcpy(&size, arguments, sizeof size);
    if (size < sizeof size || size > MOST_ARGUMENT_BYTES)
        return NULL;

    uint64_t hash = hash_of(arguments, size);
    uint32_t tag = (uint32_t)(hash >> 32);
    slot_tags *tags = &repeats->tags[hash % SLOTS];
    slot *place = &repeats->slots[hash % SLOTS];
    if (!may_have_slot(tags, tag) ||
        atomic_exchange_explicit(&place->is_taken, true, memory_order_acquire))
        return NULL;

    if (place->function != function || memcmp(place->arguments, arguments, size) != 0) {
        atomic_store_explicit(&tags->kept, tag, memory_order_relaxed);
        place->function = function;
        memcpy(place->arguments, arguments, size);
        place->repeat.variant = NULL;
    }
    return &place->repeat;
}

void ksi_repeats_put_back(ksi_repeat *repeat)
{
    atomic_store_explicit(&((slot *)repeat)->is_taken, false, memory_order_release);
}
