/* Nearly always the operands' address ranges are apart, and comparing their ends settles it.
 *
 * Otherwise, count a byte of `a` forward from its first byte, and a byte of `b` backward from its
 * last. They are the same byte if the two offsets add up to the distance between those ends. Each
 * offset is a sum of bounded multiples of strides, so the question is whether such a sum can equal
 * that distance. A search over the multiples answers it, from the largest stride down. */
#include "model/overlap.h"

#include <string.h>

#include "base/numbers.h"

/* Far past any memory, and small enough that no sum of offsets overflows. */
#define MAX_SPAN_BYTES (INT64_C(1) << 60)

enum { MAX_TERMS = 1 + 2 * KSI_OPERAND_LEVELS, MAX_SEARCH_STEPS = 1 << 22 };

/* Adds from 0 to `most` times `stride` bytes. */
typedef struct term {
    int64_t stride, most;
    int64_t reach;   /* the largest sum of this term and the smaller ones */
    int64_t divisor; /* the gcd of their strides, without that of terms[0] */
} term;

typedef struct offsets {
    term terms[MAX_TERMS]; /* by rising stride; terms[0], of stride 1, is the bytes within rows */
    size_t count;
    int64_t steps_left;
} offsets;

static void add_operand(offsets *sum, const ksi_operand *x)
{
    sum->terms[0].most += x->cols * x->element_bytes - 1;
    for (const ksi_level *level = x->levels; level < x->levels + KSI_OPERAND_LEVELS; level++) {
        if (level->count <= 1 || level->stride == 0)
            continue;
        term added = {.stride = level->stride * x->element_bytes, .most = level->count - 1};
        size_t at = sum->count++;
        for (; sum->terms[at - 1].stride > added.stride; at--)
            sum->terms[at] = sum->terms[at - 1];
        sum->terms[at] = added;
    }
}

static int64_t gcd(int64_t a, int64_t b)
{
    return b == 0 ? a : gcd(b, a % b);
}

/* Joins each term to the one below if together they give every multiple of the smaller stride, as
 * packed heads or two operands with one row stride do. Gives the largest term that is left. */
static const term *simplify(offsets *sum)
{
    term *top = sum->terms;
    top->reach = top->most;
    for (size_t i = 1; i < sum->count; i++) {
        term next = sum->terms[i];
        next.reach = top->reach + next.stride * next.most;
        if (next.stride <= top->stride * (top->most + 1) && next.stride % top->stride == 0) {
            top->most += next.stride / top->stride * next.most;
            top->reach = next.reach;
        } else {
            next.divisor = gcd(next.stride, top->divisor);
            *++top = next;
        }
    }
    return top;
}

/* Whether `top` and the terms below it can add up to `target`. True also once the steps are used
 * up. Where each stride spans what lies inside it, a term has only a few multiples to try. */
static bool can_add_up_to(offsets *sum, const term *top, int64_t target)
{
    if (target < 0 || target > top->reach)
        return false;
    if (top == sum->terms)
        return true;
    if (target % top->divisor > sum->terms[0].most)
        return false;
    int64_t fewest = ksi_ceil_div(ksi_max(target - top[-1].reach, 0), top->stride);
    int64_t most = ksi_min(top->most, target / top->stride);
    for (int64_t times = fewest; times <= most; times++)
        if (--sum->steps_left < 0 || can_add_up_to(sum, top - 1, target - times * top->stride))
            return true;
    return false;
}

/* From its first byte to just past its last, or more than MAX_SPAN_BYTES if that overflows. */
static inline int64_t span_bytes(const ksi_operand *x)
{
    int64_t span = x->cols, reach;
#pragma GCC unroll 3
    for (const ksi_level *level = x->levels; level < x->levels + KSI_OPERAND_LEVELS; level++)
        if (level->count > 1 && (__builtin_mul_overflow(level->count - 1, level->stride, &reach) ||
                                 __builtin_add_overflow(span, reach, &span)))
            return INT64_MAX;
    return __builtin_mul_overflow(span, x->element_bytes, &span) ? INT64_MAX : span;
}

/* KS_ERROR_ARGUMENT, with no message, if they share a byte. */
static ks_status search(const ksi_operand *a, const ksi_operand *b)
{
    offsets sum = {{{.stride = 1}}, .count = 1, .steps_left = MAX_SEARCH_STEPS};
    add_operand(&sum, a);
    add_operand(&sum, b);
    int64_t distance = (int64_t)((uintptr_t)b->data - (uintptr_t)a->data) + span_bytes(b) - 1;
    if (!can_add_up_to(&sum, simplify(&sum), distance))
        return KS_OK;
    if (sum.steps_left >= 0)
        return KS_ERROR_ARGUMENT;
    return ksi_fail(KS_ERROR_LIMIT,
                    "the strides of %s and %s are too irregular to rule out an overlap in 2^22 "
                    "steps; give %s a buffer of its own",
                    a->name, b->name, a->name);
}

/* For each level, holds its first repeat against the others, with only the earlier levels inside.
 * Every other pair of repeats is one of these pairs, shifted. */
static ks_status check_self(const ksi_operand *x)
{
    int64_t inner_span = x->cols;
    for (size_t i = 0; i < KSI_OPERAND_LEVELS; i++) {
        ksi_level level = x->levels[i];
        if (level.count <= 1)
            continue;
        if (level.stride < inner_span) {
            ksi_operand first = *x;
            memset(&first.levels[i], 0, (KSI_OPERAND_LEVELS - i) * sizeof level);
            ksi_operand others = first;
            others.data = (const char *)x->data + level.stride * x->element_bytes;
            others.levels[i] = (ksi_level){level.count - 1, level.stride};
            ks_status status = search(&first, &others);
            if (status == KS_ERROR_ARGUMENT)
                return ksi_fail(status, "with a stride of %lld, parts of the output %s overlap",
                                (long long)level.stride, x->name);
            KSI_TRY(status);
        }
        inner_span += (level.count - 1) * level.stride;
    }
    return KS_OK;
}

static bool has_same_layout(const ksi_operand *a, const ksi_operand *b)
{
    for (size_t i = 0; i < KSI_OPERAND_LEVELS; i++) {
        ksi_level in_a = a->levels[i], in_b = b->levels[i];
        if ((in_a.count > 1 || in_b.count > 1) &&
            (in_a.count != in_b.count || in_a.stride != in_b.stride))
            return false;
    }
    return a->element_bytes == b->element_bytes && a->cols == b->cols;
}

static ks_status check_pair(const ksi_operand *output, const ksi_operand *other, bool may_be_same)
{
    if (may_be_same && output->data == other->data)
        return has_same_layout(output, other)
                   ? KS_OK
                   : ksi_fail(KS_ERROR_ARGUMENT,
                              "%s is written in place of %s, so it needs the same type and strides",
                              output->name, other->name);
    ks_status status = search(output, other);
    if (status == KS_ERROR_ARGUMENT)
        ksi_set_message("the output %s overlaps %s%s", output->name, other->name,
                        may_be_same ? " in part; it must be the same elements or apart from them"
                                    : "");
    return status;
}

typedef struct address_range {
    uintptr_t start, end;
    const ksi_operand *operand;
} address_range;

ks_status ksi_check_overlap(const ksi_operand *operands, size_t count, size_t output_count)
{
    address_range outputs[KSI_MAX_OUTPUTS], *outputs_end = outputs;
    for (size_t i = 0; i < count; i++) {
        const ksi_operand *x = &operands[i];
        if (!x->data || x->cols == 0)
            continue;
        int64_t span = span_bytes(x);
        if (span > MAX_SPAN_BYTES)
            return ksi_fail(KS_ERROR_LIMIT, "%s spans more than 2^60 bytes", x->name);
        uintptr_t start = (uintptr_t)x->data, end = start + (uintptr_t)span;
        for (const address_range *output = outputs; output < outputs_end; output++)
            if (start < output->end && output->start < end)
                KSI_TRY(check_pair(output->operand, x, output->operand->in_place_of >> i & 1));
        if (i < output_count) {
            KSI_TRY(check_self(x));
            *outputs_end++ = (address_range){start, end, x};
        }
    }
    return KS_OK;
}
