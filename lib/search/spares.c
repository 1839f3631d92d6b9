#include "search/spares.h"

#include <string.h>

void ksi_spares_add(ksi_spares *spares, size_t index)
{
    size_t place = 0;
    while (place < spares->count && spares->indexes[place] != index)
        place++;
    if (place == KSI_MOST_SPARES)
        place = 0;
    else if (place == spares->count)
        spares->count++;
    size_t *gap = &spares->indexes[place];
    memmove(gap, gap + 1, (spares->count - 1 - place) * sizeof *gap);
    spares->indexes[spares->count - 1] = index;
}
