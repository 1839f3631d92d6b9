/* Python's operators: quotients round down, a remainder has its divisor's sign, and integers
 * compare exactly with reals. Where Python would go past 64 bits, these fail. */
#include <math.h>
#include <string.h>

#include "expression/tree.h"

const char ksi_division_by_zero[] = "division by zero";
const char ksi_integer_overflow[] = "an integer needs more than 64 bits";

static bool integer_power(int64_t base, int64_t exponent, int64_t *power)
{
    for (*power = 1; exponent > 0; exponent >>= 1)
        if (((exponent & 1) && __builtin_mul_overflow(*power, base, power)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return false;
    return true;
}

static bool divide_integers(ksi_operator op, int64_t a, int64_t b, int64_t *result)
{
    if (b == -1) /* C leaves INT64_MIN / -1 undefined */
        return !__builtin_mul_overflow(a, op == KSI_OP_MODULO ? 0 : -1, result);
    int64_t remainder = a % b;
    bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    *result = op == KSI_OP_MODULO ? remainder + (rounded_up ? b : 0) : a / b - rounded_up;
    return true;
}

/* False on overflow. */
static bool compute_integers(ksi_operator op, int64_t a, int64_t b, int64_t *result)
{
    switch (op) {
    case KSI_OP_ADD:
        return !__builtin_add_overflow(a, b, result);
    case KSI_OP_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result);
    case KSI_OP_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result);
    case KSI_OP_FLOOR_DIVIDE:
    case KSI_OP_MODULO:
        return divide_integers(op, a, b, result);
    case KSI_OP_POWER:
        return integer_power(a, b, result);
    case KSI_OP_SHIFT_LEFT:
        return !__builtin_mul_overflow(a, UINT64_C(1) << (b & 63), result) && (b < 64 || a == 0);
    case KSI_OP_SHIFT_RIGHT:
        *result = a >> (b < 64 ? b : 63);
        return true;
    default:
        *result = op == KSI_OP_BIT_OR ? a | b : op == KSI_OP_BIT_XOR ? a ^ b : a & b;
        return true;
    }
}

static double divide_reals(ksi_operator op, double a, double b)
{
    double remainder = fmod(a, b);
    bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    if (op == KSI_OP_MODULO)
        return rounded_up ? remainder + b : remainder != 0 ? remainder : copysign(0, b);

    /* A whole number but for rounding. floor(a / b) would make 1 // 0.1 ten, not nine. */
    double quotient = (a - remainder) / b - rounded_up;
    return quotient != 0 ? floor(quotient) + (quotient - floor(quotient) > 0.5)
                         : copysign(0, a / b);
}

static bool apply_to_reals(ksi_evaluation *evaluation, ksi_operator op, double a, double b,
                           double *result)
{
    switch (op) {
    case KSI_OP_ADD:
        *result = a + b;
        return true;
    case KSI_OP_SUBTRACT:
        *result = a - b;
        return true;
    case KSI_OP_MULTIPLY:
        *result = a * b;
        return true;
    case KSI_OP_DIVIDE:
        *result = a / b;
        return true;
    case KSI_OP_FLOOR_DIVIDE:
    case KSI_OP_MODULO:
        *result = divide_reals(op, a, b);
        return true;
    case KSI_OP_POWER:
        if (a == 0 && b < 0)
            return ksi_refuse(evaluation, ksi_division_by_zero);
        *result = pow(a, b);
        return isfinite(*result) || ksi_refuse(evaluation, "the power is no finite real number");
    default:
        return ksi_refuse(evaluation, "this operator needs integers");
    }
}

static bool apply_to_numbers(ksi_evaluation *evaluation, ksi_operator op, ksi_datum *left,
                             ksi_datum right)
{
    if (op >= KSI_OP_DIVIDE && op <= KSI_OP_MODULO && !ksi_is_true(right))
        return ksi_refuse(evaluation, ksi_division_by_zero);
    if (!ksi_is_integer(*left) || !ksi_is_integer(right) || op == KSI_OP_DIVIDE ||
        (op == KSI_OP_POWER && right.integer < 0)) {
        *left = ksi_real_datum(ksi_as_real(*left));
        return apply_to_reals(evaluation, op, left->real, ksi_as_real(right), &left->real);
    }
    if ((op == KSI_OP_SHIFT_LEFT || op == KSI_OP_SHIFT_RIGHT) && right.integer < 0)
        return ksi_refuse(evaluation, "the shift is negative");

    int64_t result;
    if (!compute_integers(op, left->integer, right.integer, &result))
        return ksi_refuse(evaluation, ksi_integer_overflow);
    bool logical =
        op <= KSI_OP_BIT_AND && left->type == KSI_DATUM_BOOLEAN && right.type == KSI_DATUM_BOOLEAN;
    *left = logical ? ksi_boolean_datum(result) : ksi_integer_datum(result);
    return true;
}

static bool take_item(ksi_evaluation *evaluation, ksi_datum *list, ksi_datum index)
{
    if (list->type != KSI_DATUM_LIST || !ksi_is_integer(index))
        return ksi_refuse(evaluation, "an index needs a list and an integer");
    int64_t position = index.integer < 0 ? index.integer + list->count : index.integer;
    if (position < 0 || position >= list->count)
        return ksi_refuse(evaluation, "the index is out of range");
    *list = list->items[position];
    return true;
}

static bool concatenate(ksi_evaluation *evaluation, ksi_datum *left, ksi_datum right)
{
    ksi_datum *items = ksi_allocate_items(evaluation, left->count + right.count);
    if (!items)
        return false;
    memcpy(items, left->items, left->count * sizeof *items);
    memcpy(items + left->count, right.items, right.count * sizeof *items);
    *left = (ksi_datum){KSI_DATUM_LIST, left->count + right.count, .items = items};
    return true;
}

bool ksi_apply_binary(ksi_evaluation *evaluation, ksi_operator op, ksi_datum *left, ksi_datum right)
{
    if (op == KSI_OP_INDEX)
        return take_item(evaluation, left, right);
    if (ksi_is_number(*left) && ksi_is_number(right))
        return apply_to_numbers(evaluation, op, left, right);
    if (op == KSI_OP_ADD && left->type == KSI_DATUM_LIST && right.type == KSI_DATUM_LIST)
        return concatenate(evaluation, left, right);
    bool has_list = left->type == KSI_DATUM_LIST || right.type == KSI_DATUM_LIST;
    return ksi_refuse(evaluation, has_list ? "this operator needs numbers, and got a list"
                                           : "this operator needs numbers, and got a string");
}

bool ksi_apply_unary(ksi_evaluation *evaluation, ksi_operator op, ksi_datum *operand)
{
    if (op == KSI_OP_NOT) {
        *operand = ksi_boolean_datum(!ksi_is_true(*operand));
        return true;
    }
    if (op == KSI_OP_INVERT)
        return ksi_apply_binary(evaluation, KSI_OP_BIT_XOR, operand, ksi_integer_datum(-1));
    return ksi_apply_binary(evaluation, KSI_OP_MULTIPLY, operand,
                            ksi_integer_datum(op == KSI_OP_NEGATE ? -1 : 1));
}

typedef enum order { BELOW = -1, SAME = 0, ABOVE = 1, UNORDERED = 2, UNLIKE = 3 } order;

/* A long double holds every 64-bit integer. */
static long double exactly(ksi_datum number)
{
    return ksi_is_integer(number) ? (long double)number.integer : number.real;
}

static bool find_order(ksi_evaluation *evaluation, ksi_datum a, ksi_datum b, int depth,
                       order *found)
{
    if (ksi_is_integer(a) && ksi_is_integer(b)) {
        *found = (a.integer > b.integer) - (a.integer < b.integer);
    } else if (ksi_is_number(a) && ksi_is_number(b)) {
        long double x = exactly(a), y = exactly(b);
        *found = x < y ? BELOW : x > y ? ABOVE : x == y ? SAME : UNORDERED;
    } else if (a.type != b.type) {
        *found = UNLIKE;
    } else if (a.type == KSI_DATUM_STRING) {
        int difference = strcmp(a.string, b.string);
        *found = (difference > 0) - (difference < 0);
        return ksi_spend(evaluation, a.count / sizeof a);
    } else {
        if (depth == KSI_MAX_EXPRESSION_NESTING)
            return ksi_refuse(evaluation, "the lists are nested too deeply to compare");
        *found = SAME;
        for (size_t i = 0; *found == SAME && i < a.count && i < b.count; i++)
            if (!ksi_spend(evaluation, 1) ||
                !find_order(evaluation, a.items[i], b.items[i], depth + 1, found))
                return false;
        if (*found == SAME)
            *found = (a.count > b.count) - (a.count < b.count);
    }
    return true;
}

static bool contains(ksi_evaluation *evaluation, ksi_datum whole, ksi_datum part, bool *holds)
{
    if (whole.type == KSI_DATUM_STRING && part.type == KSI_DATUM_STRING) {
        *holds = strstr(whole.string, part.string) != NULL;
        return ksi_spend(evaluation, whole.count);
    }
    if (whole.type != KSI_DATUM_LIST)
        return ksi_refuse(evaluation, "\"in\" needs a list, or two strings");
    order found = UNLIKE;
    for (size_t i = 0; found != SAME && i < whole.count; i++)
        if (!ksi_spend(evaluation, 1) || !find_order(evaluation, part, whole.items[i], 0, &found))
            return false;
    *holds = found == SAME;
    return true;
}

bool ksi_compare(ksi_evaluation *evaluation, ksi_operator op, ksi_datum left, ksi_datum right,
                 bool *holds)
{
    if (op == KSI_OP_IN || op == KSI_OP_NOT_IN) {
        bool evaluated = contains(evaluation, right, left, holds);
        *holds ^= op == KSI_OP_NOT_IN;
        return evaluated;
    }
    order found;
    if (!find_order(evaluation, left, right, 0, &found))
        return false;
    if (op == KSI_OP_EQUAL || op == KSI_OP_UNEQUAL) {
        *holds = (found == SAME) == (op == KSI_OP_EQUAL);
        return true;
    }
    bool or_equal = op == KSI_OP_LESS_OR_EQUAL || op == KSI_OP_GREATER_OR_EQUAL;
    *holds = found == (op <= KSI_OP_LESS_OR_EQUAL ? BELOW : ABOVE) || (or_equal && found == SAME);
    return found != UNLIKE || ksi_refuse(evaluation, "values of unlike types have no order");
}
