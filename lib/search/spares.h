/* Most guesses that are compiled ahead are never proposed. Timing such a spare costs a small part
 * of a compile, so they are remembered for the last seconds of a search. */
#pragma once

#include <stddef.h>

enum { KSI_MOST_SPARES = 1024 };

/* Indexes in the space, with the latest guess last. Not all of them have been compiled. */
typedef struct ksi_spares {
    size_t indexes[KSI_MOST_SPARES], count;
} ksi_spares;

/* Puts `index` last, and forgets the oldest if there is no room. */
void ksi_spares_add(ksi_spares *spares, size_t index);
