/* Expressions with Python's syntax and meaning, but bounded in length, nesting and work, and with
 * 64-bit integers. A compiled expression is immutable; threads may share it. */
#pragma once

#include "model/value.h"

enum {
    KSI_MAX_EXPRESSION_BYTES = 100 * 1000,
    KSI_MAX_EXPRESSION_NESTING = 64,
    KSI_MAX_EXPRESSION_STEPS = 1000 * 1000, /* operations and list items, in one evaluation */
};

typedef enum ksi_datum_type {
    KSI_DATUM_INTEGER,
    KSI_DATUM_BOOLEAN,
    KSI_DATUM_REAL,
    KSI_DATUM_STRING,
    KSI_DATUM_LIST,
} ksi_datum_type;

/* What expressions compute with. It owns nothing. */
typedef struct ksi_datum {
    ksi_datum_type type;
    uint32_t count; /* of a list's items or a string's bytes */
    union {
        int64_t integer; /* also a boolean */
        double real;
        const char *string;
        const struct ksi_datum *items;
    };
} ksi_datum;

ksi_datum ksi_datum_of(const ks_value *value);

typedef struct ksi_expression ksi_expression;

/* Gives a name its index among the variables that evaluations will get, or -1 if it has none. */
typedef int ksi_resolve_fn(void *user, const char *name);

/* With no `resolve`, no name is known. Messages point at the column. */
ks_status ksi_expression_compile(const char *text, ksi_resolve_fn *resolve, void *user,
                                 ksi_expression **expression);
void ksi_expression_destroy(ksi_expression *expression);

/* The result must not be a list. Only lists of dozens of items make it allocate. */
ks_status ksi_expression_value(const ksi_expression *expression, const ksi_datum *variables,
                               ks_value *value);

/* The result must be a whole number, as 4 and 4.0 are. */
ks_status ksi_expression_integer(const ksi_expression *expression, const ksi_datum *variables,
                                 int64_t *value);

/* Evaluates a list of values that needs no variables, such as "[2**i for i in range(5)]". */
ks_status ksi_expression_list(const char *text, json_t **values);

typedef enum ksi_verdict {
    KSI_VERDICT_FALSE,
    KSI_VERDICT_TRUE,
    KSI_VERDICT_DIVIDES_BY_ZERO,
    KSI_VERDICT_FAILS,
} ksi_verdict;

/* For inner loops: adds its work to *steps, and leaves it to ksi_expression_value() to say why an
 * evaluation failed. */
ksi_verdict ksi_expression_test(const ksi_expression *expression, const ksi_datum *variables,
                                int64_t *steps);
