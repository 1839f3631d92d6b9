/* The element types. All that the host knows of one stands in the table of dtype.c. */
#pragma once

#include "base/status.h"

enum { KSI_DTYPE_COUNT = KS_E5M2 + 1 };

typedef struct ksi_dtype_info {
    uint8_t size;
    uint8_t exponent_bits, fraction_bits; /* 0 for an integer */
    bool is_signed;
    const char *spellings[3]; /* beside its name */
} ksi_dtype_info;

extern const ksi_dtype_info ksi_dtypes[KSI_DTYPE_COUNT];
extern const char *const ksi_dtype_names[KSI_DTYPE_COUNT];

/* 0 for what is no type. */
static inline size_t ksi_dtype_size(ks_dtype dtype)
{
    return ksi_dtypes[(size_t)dtype < KSI_DTYPE_COUNT ? dtype : KS_DTYPE_NONE].size;
}

static inline bool ksi_dtype_is_real(ks_dtype dtype)
{
    return ksi_dtypes[dtype].exponent_bits > 0;
}

/* One unit in the last place of 1, for a floating-point type. */
double ksi_dtype_epsilon(ks_dtype dtype);

/* Where `dtype` stands in a list, or -1. */
static inline int ksi_dtype_find(const ks_dtype *list, size_t count, ks_dtype dtype)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == dtype)
            return (int)i;
    return -1;
}

/* Knows the usual spellings, such as "FP16", "float16" and "half". KS_DTYPE_NONE for others. */
ks_dtype ksi_dtype_parse(const char *name);

/* Writes one element of that type. A real is rounded; an integer must fit. */
ks_status ksi_value_store(const ks_value *value, ks_dtype dtype, void *element);
