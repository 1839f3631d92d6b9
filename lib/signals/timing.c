#include "signals/timing.h"

#include <string.h>

const ksi_timing *ksi_timing_named(const char *name)
{
    static const ksi_timing timings[] = {
        {"chained", "graph-cold", "graph-warm", 0},
        {"apart", "graph-cold-apart", "graph-warm-apart", 1},
        {"mixed", "graph-cold-mixed", "graph-warm-mixed", 0.5},
    };
    for (size_t i = 0; i < KSI_COUNT(timings); i++)
        if (strcmp(timings[i].name, name) == 0)
            return &timings[i];
    ksi_set_message("the timing must be chained, apart or mixed, not \"%s\"", name);
    return NULL;
}
