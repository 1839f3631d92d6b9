/* What one evaluation may use up: steps, and memory for its lists. */
#include <stdlib.h>

#include "expression/tree.h"

typedef struct ksi_list_block {
    struct ksi_list_block *next;
    ksi_datum items[];
} list_block;

bool ksi_spend(ksi_evaluation *evaluation, uint64_t steps)
{
    if (steps <= KSI_MAX_EXPRESSION_STEPS &&
        (evaluation->steps += (int64_t)steps) <= KSI_MAX_EXPRESSION_STEPS)
        return true;
    evaluation->status = KS_ERROR_LIMIT;
    evaluation->cause = "it takes more than the limit of a million steps";
    return false;
}

ksi_datum *ksi_allocate_items(ksi_evaluation *evaluation, uint64_t count)
{
    if (!ksi_spend(evaluation, count))
        return NULL;
    if (count <= KSI_SCRATCH_ITEMS - evaluation->scratch_used) {
        evaluation->scratch_used += count;
        return evaluation->scratch + evaluation->scratch_used - count;
    }
    list_block *block = malloc(sizeof *block + count * sizeof *block->items);
    if (!block) {
        evaluation->status = KS_ERROR_MEMORY;
        evaluation->cause = "out of memory";
        return NULL;
    }
    block->next = evaluation->blocks;
    evaluation->blocks = block;
    return block->items;
}

void ksi_free_lists(ksi_evaluation *evaluation)
{
    for (list_block *block = evaluation->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
}
