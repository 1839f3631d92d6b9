/* Whether the outputs of a launch share memory with its other operands. The answer is exact, so
 * operands may interleave, as column slices of one buffer and the heads of attention do. */
#pragma once

#include "base/status.h"

enum { KSI_OPERAND_LEVELS = 3, KSI_MAX_OUTPUTS = 8 };

/* `count` repeats of what lies inside, `stride` elements apart. The stride is not negative. */
typedef struct ksi_level {
    int64_t count, stride;
} ksi_level;

/* Rows of `cols` adjacent elements. One whose `data` is NULL or whose `cols` is 0 is passed over,
 * so give NULL for an operand that is empty or not read. */
typedef struct ksi_operand {
    const char *name;
    const void *data;
    int64_t element_bytes, cols;
    ksi_level levels[KSI_OPERAND_LEVELS]; /* in any order; one with a count of 0 is not used */
    uint32_t in_place_of; /* bit i: this output may be exactly the elements of operands[i] */
} ksi_operand;

/* The first `output_count` operands are outputs. KS_ERROR_ARGUMENT if one of them overlaps itself
 * or any other operand. Takes no lock and allocates nothing.
 *
 *     enum { Y, X };
 *     const ksi_operand operands[] = {
 *         [Y] = {"y", y, 2, cols, {{rows, y_stride}}, .in_place_of = 1 << X},
 *         [X] = {"x", x, 2, cols, .levels = {{rows, x_stride}}},
 *     };
 *     KSI_TRY(ksi_check_overlap(operands, KSI_COUNT(operands), 1));
 */
ks_status ksi_check_overlap(const ksi_operand *operands, size_t count, size_t output_count);
