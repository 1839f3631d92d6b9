#pragma once

#include "base/hash.h"
#include "model/family.h"

/* A problem is read in three steps: begin, set any fields by name, settle. */
ks_problem ksi_problem_begin(const ks_family *family);
bool ksi_problem_has_field(const ks_family *family, const char *name);
ks_status ksi_problem_set(ks_problem *problem, const char *name, const char *value);
ks_status ksi_problem_settle(ks_problem *problem);

/* The index of a size, or -1. */
int ksi_problem_find_size(const ks_family *family, const char *name);

/* As "1.000", which may be one or a thousand. */
bool ksi_may_be_thousands(const char *number);

/* As ksi_problem_set(), for what people type: such a number is refused. */
ks_status ksi_problem_set_typed(ks_problem *problem, const char *name, const char *value);

/* Cuts a problem's text as strsep() does, and trims the field. A comma ends one, and so does the
 * space before another name=. */
char *ksi_problem_next_field(char **text);

ks_status ksi_problem_parse(const ks_family *family, const char *text, ks_problem *problem);
void ksi_problem_print(ksi_text *text, const ks_problem *problem);

/* An object: sizes are numbers, traits are strings. NULL if out of memory. */
json_t *ksi_problem_to_json(const ks_problem *problem);
ks_status ksi_problem_from_json(const ks_family *family, const json_t *json, ks_problem *problem);

static inline bool ksi_problem_equal(const ks_problem *a, const ks_problem *b)
{
    uint64_t differences = (uintptr_t)a->family ^ (uintptr_t)b->family;
#pragma GCC unroll 16
    for (size_t i = 0; i < KSI_MAX_SIZES; i++)
        differences |= (uint64_t)(a->size[i] ^ b->size[i]);
    return !differences && memcmp(a->trait, b->trait, sizeof a->trait) == 0;
}

/* For tables in memory. Every launch waits for it, so no multiplication depends on another. */
static inline uint64_t ksi_problem_hash(const ks_problem *problem)
{
    uint64_t words[sizeof *problem / sizeof(uint64_t)], sum = 0;
    memcpy(words, problem, sizeof words);
#pragma GCC unroll 16
    for (size_t i = 0; i < KSI_COUNT(words); i++)
        sum += (words[i] ^ words[i] >> 32) * (ksi_mix(i + 1) | 1);
    return ksi_mix(sum);
}

/* In doublings of a size, summed over the sizes and the traits that differ. */
double ksi_problem_distance(const ks_problem *a, const ks_problem *b);
