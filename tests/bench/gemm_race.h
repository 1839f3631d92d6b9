/* Times one problem: our plans and cuBLASLt's choices as CUDA graphs that take turns. */
#pragma once

#include "gemm_data.h"

/* Apart, a small plain kernel follows each launch, and its time counts on both sides. Chained,
 * launches are back to back. */
typedef enum spacing { APART, CHAINED, SPACINGS } spacing;

/* Our plans: as the results choose, after tuning, and after tuning with cuBLASLt allowed. */
enum { CHOSEN, TUNED, TUNED_WITH_LT, PLANS };

typedef struct timing {
    double us[PLANS];
    double first_us, best_us; /* of cuBLASLt's choices */
} timing;

typedef struct outcome {
    timing times[SPACINGS];
    double roofline_us;
} outcome;

/* Checks the plans' outputs against cuBLASLt's, and then times them. The last ones may be NULL. */
outcome race_problem(arena *, const ks_problem *problem, ks_plan *const plans[PLANS]);
