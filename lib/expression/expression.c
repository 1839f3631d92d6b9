/* Evaluates an expression's tree. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "expression/tree.h"

/* A list whose length is not known beforehand. */
typedef struct growing_list {
    ksi_datum *items;
    uint32_t count, capacity;
} growing_list;

ksi_datum ksi_datum_of(const ks_value *value)
{
    switch (value->type) {
    case KS_VALUE_INTEGER:
        return ksi_integer_datum(value->integer);
    case KS_VALUE_BOOLEAN:
        return ksi_boolean_datum(value->integer);
    case KS_VALUE_REAL:
        return ksi_real_datum(value->real);
    default:
        return (ksi_datum){KSI_DATUM_STRING, strlen(value->string), .string = value->string};
    }
}

static bool evaluate_branch(ksi_evaluation *evaluation, const ksi_node *node, ksi_datum *result);

/* Most nodes are leaves, which need no call. Only loops can pass the limit, so they check it. */
static inline bool evaluate(ksi_evaluation *evaluation, const ksi_node *node, ksi_datum *result)
{
    evaluation->steps++;
    if (node->kind > KSI_NODE_VARIABLE)
        return evaluate_branch(evaluation, node, result);
    *result = node->kind == KSI_NODE_CONSTANT ? node->constant : evaluation->variables[node->slot];
    return true;
}

static bool evaluate_arithmetic(ksi_evaluation *evaluation, const ksi_node *operand,
                                ksi_datum *result)
{
    if (!evaluate(evaluation, operand, result))
        return false;
    while ((operand = operand->next)) {
        ksi_datum right;
        if (!evaluate(evaluation, operand, &right))
            return false;
        evaluation->offset = operand->joint_offset;
        if (!ksi_apply_binary(evaluation, operand->joint, result, right))
            return false;
    }
    return true;
}

static bool evaluate_comparison(ksi_evaluation *evaluation, const ksi_node *operand,
                                ksi_datum *result)
{
    ksi_datum left, right;
    if (!evaluate(evaluation, operand, &left))
        return false;
    bool holds = true;
    while (holds && (operand = operand->next)) {
        if (!evaluate(evaluation, operand, &right))
            return false;
        evaluation->offset = operand->joint_offset;
        if (!ksi_compare(evaluation, operand->joint, left, right, &holds))
            return false;
        left = right;
    }
    *result = ksi_boolean_datum(holds);
    return true;
}

/* The result is the operand that decides, which need not be a boolean. */
static bool evaluate_logic(ksi_evaluation *evaluation, const ksi_node *operand, ksi_datum *result)
{
    bool decisive = operand->next->joint == KSI_OP_OR;
    for (; operand; operand = operand->next) {
        if (!evaluate(evaluation, operand, result))
            return false;
        if (ksi_is_true(*result) == decisive)
            break;
    }
    return true;
}

static bool evaluate_children(ksi_evaluation *evaluation, const ksi_node *node, ksi_datum *list)
{
    uint32_t count = 0;
    for (const ksi_node *child = node->child; child; child = child->next)
        count++;
    evaluation->offset = node->offset;
    ksi_datum *items = ksi_allocate_items(evaluation, count);
    if (!items)
        return false;
    *list = (ksi_datum){KSI_DATUM_LIST, count, .items = items};
    for (const ksi_node *child = node->child; child; child = child->next)
        if (!evaluate(evaluation, child, items++))
            return false;
    return true;
}

static bool append(ksi_evaluation *evaluation, growing_list *list, const ksi_node *item)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 4;
        ksi_datum *items = ksi_allocate_items(evaluation, list->capacity);
        if (!items)
            return false;
        list->items = memcpy(items, list->items, list->count * sizeof *items);
    }
    return evaluate(evaluation, item, &list->items[list->count++]);
}

static bool comprehend(ksi_evaluation *evaluation, const ksi_node *item, const ksi_node *clause,
                       growing_list *list)
{
    if (!clause)
        return append(evaluation, list, item);
    ksi_datum subject;
    if (!evaluate(evaluation, clause->child, &subject))
        return false;
    if (clause->kind == KSI_NODE_IF)
        return !ksi_is_true(subject) || comprehend(evaluation, item, clause->next, list);

    evaluation->offset = clause->offset;
    if (subject.type != KSI_DATUM_LIST)
        return ksi_refuse(evaluation, "only a list can be looped over");
    for (size_t i = 0; i < subject.count; i++) {
        evaluation->locals[clause->slot] = subject.items[i];
        if (!ksi_spend(evaluation, 1) || !comprehend(evaluation, item, clause->next, list))
            return false;
    }
    return true;
}

static bool evaluate_comprehension(ksi_evaluation *evaluation, const ksi_node *item,
                                   ksi_datum *result)
{
    growing_list list = {.items = evaluation->scratch};
    bool done = comprehend(evaluation, item, item->next, &list);
    *result = (ksi_datum){KSI_DATUM_LIST, list.count, .items = list.items};
    return done;
}

static bool evaluate_branch(ksi_evaluation *evaluation, const ksi_node *node, ksi_datum *result)
{
    const ksi_node *child = node->child;
    ksi_datum arguments;
    switch (node->kind) {
    case KSI_NODE_ARITHMETIC:
        return evaluate_arithmetic(evaluation, child, result);
    case KSI_NODE_COMPARISON:
        return evaluate_comparison(evaluation, child, result);
    case KSI_NODE_LOGIC:
        return evaluate_logic(evaluation, child, result);
    case KSI_NODE_UNARY:
        if (!evaluate(evaluation, child, result))
            return false;
        evaluation->offset = node->offset;
        return ksi_apply_unary(evaluation, child->joint, result);
    case KSI_NODE_CONDITIONAL:
        return evaluate(evaluation, child->next, result) &&
               evaluate(evaluation, ksi_is_true(*result) ? child : child->next->next, result);
    case KSI_NODE_CALL:
        if (!evaluate_children(evaluation, node, &arguments))
            return false;
        evaluation->offset = node->offset;
        return node->function->call(evaluation, arguments.items, arguments.count, result);
    case KSI_NODE_LIST:
        return evaluate_children(evaluation, node, result);
    case KSI_NODE_COMPREHENSION:
        return evaluate_comprehension(evaluation, child, result);
    default:
        *result = evaluation->locals[node->slot];
        return true;
    }
}

/* Field by field, since clearing the scratch would take longer than most evaluations. */
static bool begin(ksi_evaluation *evaluation, const ksi_expression *expression,
                  const ksi_datum *variables, ksi_datum *result)
{
    evaluation->variables = variables;
    evaluation->steps = 0;
    evaluation->status = KS_OK;
    evaluation->cause = NULL;
    evaluation->offset = 0;
    evaluation->scratch_used = 0;
    evaluation->blocks = NULL;
    return evaluate(evaluation, expression->root, result);
}

static ks_status end(ksi_evaluation *evaluation, const ksi_expression *expression)
{
    ksi_free_lists(evaluation);
    if (evaluation->status == KS_OK)
        return KS_OK;
    return ksi_expression_fail(expression->text, evaluation->offset, evaluation->status,
                               evaluation->cause);
}

static bool to_value(ksi_evaluation *evaluation, ksi_datum datum, ks_value *value)
{
    evaluation->offset = 0;
    switch (datum.type) {
    case KSI_DATUM_INTEGER:
        *value = (ks_value)KSI_INTEGER(datum.integer);
        return true;
    case KSI_DATUM_BOOLEAN:
        *value = (ks_value)KSI_BOOLEAN(datum.integer);
        return true;
    case KSI_DATUM_REAL:
        *value = (ks_value){.type = KS_VALUE_REAL, .real = datum.real};
        return isfinite(datum.real) || ksi_refuse(evaluation, "the result is not finite");
    case KSI_DATUM_STRING:
        *value = (ks_value)KSI_STRING(datum.string);
        return true;
    default:
        return ksi_refuse(evaluation, "a list stands where one value is needed");
    }
}

ks_status ksi_expression_value(const ksi_expression *expression, const ksi_datum *variables,
                               ks_value *value)
{
    ksi_evaluation evaluation;
    ksi_datum result;
    *value = (ks_value){0};
    if (begin(&evaluation, expression, variables, &result))
        to_value(&evaluation, result, value);
    return end(&evaluation, expression);
}

ks_status ksi_expression_integer(const ksi_expression *expression, const ksi_datum *variables,
                                 int64_t *value)
{
    ks_value result;
    KSI_TRY(ksi_expression_value(expression, variables, &result));
    *value = result.integer;
    if (result.type == KS_VALUE_STRING ||
        (result.type == KS_VALUE_REAL && !ksi_real_to_integer(result.real, value)))
        return ksi_expression_fail(expression->text, 0, KS_ERROR_ARGUMENT,
                                   "the result is not a whole number; use // or ceil()");
    return KS_OK;
}

static bool to_json(ksi_evaluation *evaluation, ksi_datum list, json_t *values)
{
    evaluation->offset = 0;
    if (list.type != KSI_DATUM_LIST)
        return ksi_refuse(evaluation, "the result is not a list");
    for (size_t i = 0; i < list.count; i++) {
        ks_value value;
        if (!to_value(evaluation, list.items[i], &value) ||
            !ksi_spend(evaluation, value.string ? list.items[i].count / sizeof value : 0))
            return false;
        if (json_array_append_new(values, ksi_value_to_json(&value)) != 0) {
            evaluation->status = KS_ERROR_MEMORY;
            evaluation->cause = "out of memory";
            return false;
        }
    }
    return true;
}

ks_status ksi_expression_list(const char *text, json_t **values)
{
    *values = NULL;
    ksi_expression *expression;
    KSI_TRY(ksi_expression_compile(text, NULL, NULL, &expression));

    ksi_evaluation evaluation;
    ksi_datum list, no_variables = {0};
    json_t *json = json_array();
    if (begin(&evaluation, expression, &no_variables, &list) && to_json(&evaluation, list, json))
        *values = json_incref(json);
    ks_status status = end(&evaluation, expression);
    json_decref(json);
    ksi_expression_destroy(expression);
    return status == KS_OK && !*values ? ksi_out_of_memory() : status;
}

ksi_verdict ksi_expression_test(const ksi_expression *expression, const ksi_datum *variables,
                                int64_t *steps)
{
    ksi_evaluation evaluation;
    ksi_datum result;
    bool evaluated = begin(&evaluation, expression, variables, &result);
    ksi_free_lists(&evaluation);
    *steps += evaluation.steps;
    if (evaluated)
        return ksi_is_true(result) ? KSI_VERDICT_TRUE : KSI_VERDICT_FALSE;
    return evaluation.cause == ksi_division_by_zero ? KSI_VERDICT_DIVIDES_BY_ZERO
                                                    : KSI_VERDICT_FAILS;
}
