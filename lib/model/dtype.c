#include "model/dtype.h"

#include <math.h>
#include <string.h>

#include "model/value.h"

/* Number, name, bytes, exponent bits, fraction bits, whether signed, other spellings. */
#define DTYPES(X)                                                                                  \
    X(KS_DTYPE_NONE, "none", 0, 0, 0, false, NULL)                                                 \
    X(KS_F16, "f16", 2, 5, 10, true, "fp16", "float16", "half")                                    \
    X(KS_BF16, "bf16", 2, 8, 7, true, "bfloat16")                                                  \
    X(KS_F32, "f32", 4, 8, 23, true, "fp32", "float32", "float")                                   \
    X(KS_F64, "f64", 8, 11, 52, true, "fp64", "float64", "double")                                 \
    X(KS_I8, "i8", 1, 0, 0, true, "int8")                                                          \
    X(KS_I16, "i16", 2, 0, 0, true, "int16")                                                       \
    X(KS_I32, "i32", 4, 0, 0, true, "int32", "int")                                                \
    X(KS_I64, "i64", 8, 0, 0, true, "int64")                                                       \
    X(KS_U8, "u8", 1, 0, 0, false, "uint8")                                                        \
    X(KS_U16, "u16", 2, 0, 0, false, "uint16")                                                     \
    X(KS_U32, "u32", 4, 0, 0, false, "uint32")                                                     \
    X(KS_U64, "u64", 8, 0, 0, false, "uint64")                                                     \
    X(KS_E4M3, "e4m3", 1, 4, 3, true, "float8_e4m3fn", "fp8_e4m3")                                 \
    X(KS_E5M2, "e5m2", 1, 5, 2, true, "float8_e5m2", "fp8_e5m2")

#define NAME(dtype, name, ...) [dtype] = (name),
#define INFO(dtype, name, size, exponent, fraction, is_signed, ...)                                \
    [dtype] = {size, exponent, fraction, is_signed, {__VA_ARGS__}},

const char *const ksi_dtype_names[KSI_DTYPE_COUNT] = {DTYPES(NAME)};
const ksi_dtype_info ksi_dtypes[KSI_DTYPE_COUNT] = {DTYPES(INFO)};

const char *ks_dtype_name(ks_dtype dtype)
{
    return KSI_NAME(ksi_dtype_names, dtype);
}

double ksi_dtype_epsilon(ks_dtype dtype)
{
    return ldexp(1, -ksi_dtypes[dtype].fraction_bits);
}

ks_dtype ksi_dtype_parse(const char *name)
{
    for (size_t dtype = 0; dtype < KSI_DTYPE_COUNT; dtype++) {
        if (ksi_same_word(name, ksi_dtype_names[dtype]))
            return (ks_dtype)dtype;
        const char *const *spellings = ksi_dtypes[dtype].spellings;
        for (size_t i = 0; i < KSI_COUNT(ksi_dtypes->spellings) && spellings[i]; i++)
            if (ksi_same_word(name, spellings[i]))
                return (ks_dtype)dtype;
    }
    return KS_DTYPE_NONE;
}

/* The bits of a float of 8 or 16, rounded to the nearest even. */
static uint16_t narrow(double value, ks_dtype dtype)
{
    int fraction_bits = ksi_dtypes[dtype].fraction_bits;
    int bias = (1 << (ksi_dtypes[dtype].exponent_bits - 1)) - 1;
    int exponent = ilogb(fmin(fmax(fabs(value), ldexp(1, 1 - bias)), ldexp(1, bias + 2)));

    /* The leading one of the significand carries into the exponent, as does rounding up. */
    double bits = ldexp(exponent + bias - 1, fraction_bits) +
                  nearbyint(ldexp(fabs(value), fraction_bits - exponent));

    /* What is too large becomes infinity. e4m3 has none, and takes its largest number. */
    double most = dtype == KS_E4M3 ? 0x7e : ldexp(2 * bias + 1, fraction_bits);
    unsigned sign = signbit(value) ? 1U << (8 * ksi_dtypes[dtype].size - 1) : 0;
    return (uint16_t)((unsigned)fmin(bits, most) | sign);
}

static bool fits(int64_t integer, ks_dtype dtype)
{
    int bits = 8 * ksi_dtypes[dtype].size;
    if (!ksi_dtypes[dtype].is_signed)
        return integer >= 0 && integer >> (bits - 1) <= 1;
    return integer >> (bits - 1) == 0 || integer >> (bits - 1) == -1;
}

ks_status ksi_value_store(const ks_value *value, ks_dtype dtype, void *element)
{
    /* Little-endian, as is every host of a CUDA GPU: a narrow integer is a wide one's start. */
    union {
        int64_t integer;
        float f32;
        double f64;
    } stored = {.integer = value->integer};
    double number = ksi_value_number(value);
    if (isnan(number))
        return ksi_fail(KS_ERROR_ARGUMENT, "the value is not a number");
    if (dtype == KS_F32)
        stored.f32 = (float)number;
    else if (dtype == KS_F64)
        stored.f64 = number;
    else if (ksi_dtype_is_real(dtype))
        stored.integer = narrow(number, dtype);
    else if ((value->type == KS_VALUE_REAL && !ksi_real_to_integer(number, &stored.integer)) ||
             !fits(stored.integer, dtype))
        return ksi_fail(KS_ERROR_ARGUMENT, "%.15g does not fit %s", number, ks_dtype_name(dtype));
    memcpy(element, &stored, ksi_dtypes[dtype].size);
    return KS_OK;
}
