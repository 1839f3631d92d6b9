/* What the parser, the evaluator, the operators and the functions of expressions share. */
#pragma once

#include "expression/expression.h"

enum { KSI_MAX_LOCALS = 8, KSI_SCRATCH_ITEMS = 64 };

typedef enum ksi_operator {
    KSI_OP_OR,
    KSI_OP_AND,
    KSI_OP_NOT,
    KSI_OP_EQUAL,
    KSI_OP_UNEQUAL,
    KSI_OP_LESS,
    KSI_OP_LESS_OR_EQUAL,
    KSI_OP_GREATER,
    KSI_OP_GREATER_OR_EQUAL,
    KSI_OP_IN,
    KSI_OP_NOT_IN,
    KSI_OP_BIT_OR,
    KSI_OP_BIT_XOR,
    KSI_OP_BIT_AND,
    KSI_OP_SHIFT_LEFT,
    KSI_OP_SHIFT_RIGHT,
    KSI_OP_ADD,
    KSI_OP_SUBTRACT,
    KSI_OP_MULTIPLY,
    KSI_OP_DIVIDE,
    KSI_OP_FLOOR_DIVIDE,
    KSI_OP_MODULO,
    KSI_OP_POWER,
    KSI_OP_INDEX,
    KSI_OP_PLUS,
    KSI_OP_NEGATE,
    KSI_OP_INVERT,
} ksi_operator;

/* A run of operators of one precedence is one node, so that only nesting makes a tree deep. */
typedef enum ksi_node_kind {
    KSI_NODE_CONSTANT,
    KSI_NODE_VARIABLE,
    KSI_NODE_LOCAL,         /* the variable of a comprehension */
    KSI_NODE_UNARY,         /* children: the operand */
    KSI_NODE_ARITHMETIC,    /* children: the operands */
    KSI_NODE_COMPARISON,    /* likewise */
    KSI_NODE_LOGIC,         /* likewise */
    KSI_NODE_CONDITIONAL,   /* children: if true, the condition, if false */
    KSI_NODE_CALL,          /* children: the arguments */
    KSI_NODE_LIST,          /* children: the items */
    KSI_NODE_COMPREHENSION, /* children: the item, then the clauses */
    KSI_NODE_FOR,           /* children: the list */
    KSI_NODE_IF,            /* children: the condition */
} ksi_node_kind;

typedef struct ksi_function ksi_function;

typedef struct ksi_node {
    ksi_node_kind kind;
    uint32_t offset;       /* in the text */
    ksi_operator joint;    /* the operator before this operand, */
    uint32_t joint_offset; /* and where that is */
    struct ksi_node *child, *next;
    union {
        ksi_datum constant;
        const ksi_function *function;
        struct {
            const char *name;
            int slot;
        };
    };
} ksi_node;

struct ksi_expression {
    char *text;
    char *words; /* names and strings, each at its offset in the text, but terminated */
    const ksi_node *root;
    ksi_node nodes[];
};

/* Fails with the text, the column and the cause. */
ks_status ksi_expression_fail(const char *text, size_t offset, ks_status status, const char *cause);

/* The functions that take a ksi_evaluation give false once they have put a failure into it. */
typedef struct ksi_evaluation {
    const ksi_datum *variables;
    int64_t steps;
    ks_status status;
    const char *cause;
    uint32_t offset; /* of the operation under way */

    /* Lists live until the evaluation ends: short ones in `scratch`, the others on the heap. */
    size_t scratch_used;
    struct ksi_list_block *blocks;
    ksi_datum scratch[KSI_SCRATCH_ITEMS];
    ksi_datum locals[KSI_MAX_LOCALS];
} ksi_evaluation;

extern const char ksi_division_by_zero[], ksi_integer_overflow[];

static inline bool ksi_refuse(ksi_evaluation *evaluation, const char *cause)
{
    evaluation->status = KS_ERROR_ARGUMENT;
    evaluation->cause = cause;
    return false;
}

bool ksi_spend(ksi_evaluation *evaluation, uint64_t steps);

/* NULL on failure. */
ksi_datum *ksi_allocate_items(ksi_evaluation *evaluation, uint64_t count);
void ksi_free_lists(ksi_evaluation *evaluation);

static inline ksi_datum ksi_integer_datum(int64_t integer)
{
    return (ksi_datum){KSI_DATUM_INTEGER, .integer = integer};
}

static inline ksi_datum ksi_boolean_datum(bool truth)
{
    return (ksi_datum){KSI_DATUM_BOOLEAN, .integer = truth};
}

static inline ksi_datum ksi_real_datum(double real)
{
    return (ksi_datum){KSI_DATUM_REAL, .real = real};
}

static inline bool ksi_is_integer(ksi_datum datum)
{
    return datum.type <= KSI_DATUM_BOOLEAN;
}

static inline bool ksi_is_number(ksi_datum datum)
{
    return datum.type <= KSI_DATUM_REAL;
}

static inline double ksi_as_real(ksi_datum number)
{
    return number.type == KSI_DATUM_REAL ? number.real : (double)number.integer;
}

static inline bool ksi_is_true(ksi_datum datum)
{
    if (ksi_is_integer(datum))
        return datum.integer != 0;
    return datum.type == KSI_DATUM_REAL ? datum.real != 0 : datum.count != 0;
}

/* The first two replace *operand and *left with the result. */
bool ksi_apply_unary(ksi_evaluation *, ksi_operator, ksi_datum *operand);
bool ksi_apply_binary(ksi_evaluation *, ksi_operator, ksi_datum *left, ksi_datum right);
bool ksi_compare(ksi_evaluation *, ksi_operator, ksi_datum left, ksi_datum right, bool *holds);

struct ksi_function {
    const char *name;
    size_t fewest_arguments, most_arguments;
    bool (*call)(ksi_evaluation *, const ksi_datum *arguments, size_t count, ksi_datum *result);
};

/* NULL if there is none of that name. */
const ksi_function *ksi_find_function(const char *name);
