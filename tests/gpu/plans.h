/* Lists of launches to check. Their kernels are compiled side by side, as that takes far longer
 * than the rest. */
#pragma once

#include "array.h"

enum { SUBJECT_ARRAYS = 12 };

/* Arguments, and the arrays that they point to. */
typedef struct subject {
    union {
        ks_gemm_args gemm;
        ks_layernorm_args layernorm;
        ks_layernorm_backward_args backward;
    };
    /* Launches `plan`, or the context's own choice if that is NULL. */
    ks_status (*launch)(const struct subject *s, ks_context *context, const ks_plan *plan);
    ks_problem *problem;
    array *arrays[SUBJECT_ARRAYS]; /* its own: an output in place is not among them twice */
    array *result, *second_result; /* which of them are the outputs */
} subject;

subject *subject_create(void);
void subject_upload(const subject *s);
bool subject_is_right(const subject *s, const char *what);
void subject_free(subject *s);

typedef struct planned {
    subject *subject;
    ks_config *config; /* NULL for the context's own choice */
    ks_plan *plan;
    char name[512]; /* the problem and the configuration, for messages */
} planned;

/* Starts with just the context, and the workspace that launches will offer. It owns its subjects,
 * and the plans of each must be added together. */
typedef struct plans {
    ks_context *context;
    size_t workspace_bytes;
    planned *items;
    size_t count, capacity;
} plans;

/* These add the context's own choice, one configuration of the space at random, or all of them. */
void plans_add_chosen(plans *list, subject *s);
void plans_add_random(plans *list, subject *s, uint64_t *seed);
void plans_add_all(plans *list, subject *s);

/* Adds a configuration at random from those that meet all the conditions, if there is one. They
 * are written as in "kernel=hopper,split_k!=1". */
bool plans_add_matching(plans *list, subject *s, const char *conditions, uint64_t *seed);

/* Adds the default configuration with these settings, if that is legal on this GPU. */
void plans_add_if_legal(plans *list, subject *s, const char *settings);

void plans_compile(plans *list);
void plans_free(plans *list);

/* Compiles, launches each and checks all of its arrays, and frees the list. The second also wants
 * the same bits in the last row of every result. */
void plans_check(plans *list);
void plans_check_alike(plans *list);

/* As plans_check(), but each is launched twice, and must give the same bits in all its arrays. */
void plans_check_repeatable(plans *list);
