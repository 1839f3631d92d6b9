#pragma once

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
    return memcmp(a, b, sizeof *a) == 0;
}

/* In doublings of a size, summed over the sizes and the traits that differ. */
double ksi_problem_distance(const ks_problem *a, const ks_problem *b);
