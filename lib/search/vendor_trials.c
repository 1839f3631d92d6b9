#include "search/vendor_trials.h"

#include "model/vendor.h"

enum { ATTEMPTS_PER_VENDOR_TRIAL = 3 };

/* Its first choice is often this much slower than its best. */
static const double worth_going_on = 0.2;

size_t ksi_propose_vendors(const ksi_search *search)
{
    ksi_vendor_configs list;
    ksi_vendor_configs_list(search->device, search->problem, &list);
    size_t next = KSI_ABSENT, tried = 0;
    double least_cost = INFINITY;
    for (size_t i = list.count; i-- > 0;) {
        size_t index = ksi_space_find(search->space, &list.items[i]);
        const ksi_attempt *attempt = index == KSI_ABSENT ? NULL : ksi_attempt_at(search, index);
        tried += attempt != NULL;
        if (attempt)
            least_cost = fmin(least_cost, attempt->cost);
        else if (index != KSI_ABSENT)
            next = index;
    }
    if (tried == 0)
        return next;
    if (search->best == KSI_ABSENT || tried * ATTEMPTS_PER_VENDOR_TRIAL > search->attempt_count)
        return KSI_ABSENT;
    double best = search->attempts[search->best].cost;
    return least_cost <= best + worth_going_on * fabs(best) ? next : KSI_ABSENT;
}
