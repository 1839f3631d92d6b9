/* The programs of this folder give up at the first failure. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

#define DIE(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))

static inline void must(ks_status status)
{
    if (status != KS_OK)
        DIE("%s", ks_last_error());
}

/* Zeroed. */
static inline void *allocate(size_t count, size_t size)
{
    void *items = calloc(count + 1, size);
    if (!items)
        DIE("out of memory");
    return items;
}

#define APPEND(items, count, capacity, ...)                                                        \
    (must(KSI_RESERVE(items, capacity, (count) + 1)), (items)[(count)++] = (__VA_ARGS__))
