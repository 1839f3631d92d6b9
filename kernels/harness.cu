// What tuning does around a candidate: it makes test data, checks outputs and empties the cache.
// The type of the elements is a run-time argument, so that one small binary serves every family.
#include "common.cuh"
#include "harness.h"

// The numbers of ks_dtype.
enum Dtype { F16 = 1, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, E4M3, E5M2 };

#define FOR_EACH(i, count)                                                                         \
    for (i64 i = i64(blockIdx.x) * HARNESS_THREADS + threadIdx.x; i < (count);                     \
         i += i64(gridDim.x) * HARNESS_THREADS)

template <class T> DEVICE T &at(const char *data, i64 i)
{
    return ((T *)data)[i];
}

// FP8 is converted by hand, since GPUs before sm_89 lack the instructions. e5m2 is the upper byte
// of an f16. The bits of an e4m3, placed in an f16, give 1/256 of its value.
DEVICE float from_e4m3(u8 bits)
{
    bool is_nan = (bits & 0x7f) == 0x7f;
    return 256 *
           Format<DTYPE_F16>::widen(is_nan ? 0x7fff : (bits & 0x80) << 8 | (bits & 0x7f) << 7);
}

// To nearest, and at most `largest`.
DEVICE u8 to_fp8(float value, int fraction_bits, int bias, float largest)
{
    float size = fminf(fabsf(value), largest);
    int exponent = max(ilogbf(size), 1 - bias);
    int significand = __float2int_rn(ldexpf(size, fraction_bits - exponent));
    return u8((((exponent + bias - 1) << fraction_bits) + significand) | (value < 0 ? 0x80 : 0));
}

DEVICE double load(const char *data, int dtype, i64 i)
{
    switch (dtype) {
    case F16:
        return Format<DTYPE_F16>::widen(at<u16>(data, i));
    case BF16:
        return Format<DTYPE_BF16>::widen(at<u16>(data, i));
    case E4M3:
        return from_e4m3(at<u8>(data, i));
    case E5M2:
        return Format<DTYPE_F16>::widen(at<u8>(data, i) << 8);
    case F32:
        return at<float>(data, i);
    case F64:
        return at<double>(data, i);
    case I8:
        return at<signed char>(data, i);
    case I16:
        return at<short>(data, i);
    case I32:
        return at<int>(data, i);
    case I64:
        return at<i64>(data, i);
    case U8:
        return at<u8>(data, i);
    case U16:
        return at<u16>(data, i);
    case U32:
        return at<u32>(data, i);
    default:
        return at<u64>(data, i);
    }
}

// To nearest, without the conversion instruction that GPUs before sm_80 lack.
DEVICE u16 to_bf16(float value)
{
    u32 bits = __float_as_uint(value);
    return u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Integers are rounded, and saturate.
DEVICE void store(char *data, int dtype, i64 i, double value)
{
    int rounded = __double2int_rn(value);
    switch (dtype) {
    case F16:
        at<u16>(data, i) = Format<DTYPE_F16>::narrow(float(value));
        break;
    case BF16:
        at<u16>(data, i) = to_bf16(float(value));
        break;
    case E4M3:
        at<u8>(data, i) = to_fp8(float(value), 3, 7, Format<DTYPE_E4M3>::LARGEST);
        break;
    case E5M2:
        at<u8>(data, i) = to_fp8(float(value), 2, 15, Format<DTYPE_E5M2>::LARGEST);
        break;
    case F32:
        at<float>(data, i) = float(value);
        break;
    case F64:
        at<double>(data, i) = value;
        break;
    case I8:
        at<signed char>(data, i) = min(max(rounded, -128), 127);
        break;
    case I16:
        at<short>(data, i) = min(max(rounded, -32768), 32767);
        break;
    case I32:
        at<int>(data, i) = rounded;
        break;
    case I64:
        at<i64>(data, i) = __double2ll_rn(value);
        break;
    case U8:
        at<u8>(data, i) = min(max(rounded, 0), 255);
        break;
    case U16:
        at<u16>(data, i) = min(max(rounded, 0), 65535);
        break;
    case U32:
        at<u32>(data, i) = __double2uint_rn(value);
        break;
    default:
        at<u64>(data, i) = __double2ull_rn(value);
    }
}

// The sum of four uniform numbers from one step of SplitMix64, scaled to a deviation of 1. It
// stays within 3.5, so a family can bound its outputs.
DEVICE double bell(u64 seed, i64 i)
{
    u64 x = seed + u64(i + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    x ^= x >> 31;
    int sum = u16(x) + u16(x >> 16) + u16(x >> 32) + u16(x >> 48);
    return (sum - 2 * 65535) * (1.7320508075688772 / 65536);
}

// The i-th byte of the two guard bands, counted from the start of the first.
DEVICE i64 guard_position(const harness_task &task, i64 i)
{
    return i < task.guard_before ? i : i + task.bytes;
}

DEVICE u8 &guard_byte(const harness_task &task, i64 position)
{
    return at<u8>(task.data - task.guard_before, position);
}

DEVICE u8 guard_paint(const harness_task &task, i64 position)
{
    return u8(task.guard_pattern >> position % 2 * 8);
}

// No comparison with a NaN is true, so none passes.
DEVICE bool matches(const harness_task &task, i64 i)
{
    double value = load(task.data, task.dtype, i), right = load(task.other, task.other_dtype, i);
    if (isinf(right))
        return value == right;
    double error = fabs(value - right);
    if (error == 0 && task.dtype == task.other_dtype && (task.dtype == I64 || task.dtype == U64))
        error = llabs(at<i64>(task.data, i) - at<i64>(task.other, i)); // past a double's 53 bits
    return error <= task.absolute + task.relative * fabs(right);
}

DEVICE void inspect(const harness_task &task)
{
    FOR_EACH(i, task.guard_before + task.guard_after)
    {
        i64 position = guard_position(task, i);
        if (guard_byte(task, position) != guard_paint(task, position))
            atomicMax(&task.verdict->first_stray, ~u64(position));
    }
    if (!task.other)
        return;

    u64 wrong_count = 0, first_wrong = 0;
#pragma unroll 4
    FOR_EACH(i, task.count)
    if (!matches(task, i) && wrong_count++ == 0)
        first_wrong = i;
    if (wrong_count > 0) {
        atomicAdd(&task.verdict->wrong_count, wrong_count);
        atomicMax(&task.verdict->first_wrong, ~first_wrong);
    }
}

DEVICE void quote(const harness_task &task)
{
    harness_verdict &verdict = *task.verdict;
    i64 i = ~verdict.first_wrong, size = task.bytes / task.count;
    verdict.value = load(task.data, task.dtype, i);
    verdict.right = load(task.other, task.other_dtype, i);
    verdict.unwritten = true;
    for (i64 byte = 0; byte < size; byte++)
        verdict.unwritten &= at<u8>(task.data, i * size + byte) == task.poison;
}

DEVICE void spread(const harness_task &task)
{
    i64 words = task.count / sizeof(uint4);
    FOR_EACH(i, words * task.copies)
    at<uint4>(task.data, i) = at<uint4>(task.other, i % words);
}

DEVICE void evict(const harness_task &task)
{
    u32 seen = 0;
#pragma unroll 4
    FOR_EACH(i, task.count / i64(sizeof(uint4)))
    {
        uint4 word = at<uint4>(task.data, i);
        seen |= word.x | word.y | word.z | word.w;
    }
    if (seen) // never, but the compiler must not know
        at<u32>(task.data, 0) = 0;
}

extern "C" __global__ void __launch_bounds__(HARNESS_THREADS) harness(const harness_task task)
{
    switch (task.job) {
    case HARNESS_COUNT:
        FOR_EACH(i, task.count)
        at<u32>(task.data, i)++;
        break;
    case HARNESS_FILL:
        FOR_EACH(i, task.count)
        store(task.data, task.dtype, i, task.mean + task.deviation * bell(task.seed, i));
        break;
    case HARNESS_GUARD:
        FOR_EACH(i, task.guard_before + task.guard_after)
        guard_byte(task, guard_position(task, i)) = guard_paint(task, guard_position(task, i));
        break;
    case HARNESS_SPREAD:
        spread(task);
        break;
    case HARNESS_EVICT:
        evict(task);
        break;
    case HARNESS_INSPECT:
        inspect(task);
        break;
    case HARNESS_QUOTE:
        if (blockIdx.x == 0 && threadIdx.x == 0)
            quote(task);
    }
}
