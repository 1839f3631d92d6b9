/* The functions that expressions can call. */
#include <math.h>
#include <string.h>

#include "expression/tree.h"

#define FUNCTION(name)                                                                             \
    static bool name(ksi_evaluation *evaluation, const ksi_datum *arguments,                       \
                     size_t count __attribute__((unused)), ksi_datum *result)

static bool need_number(ksi_evaluation *evaluation, ksi_datum argument)
{
    return ksi_is_number(argument) || ksi_refuse(evaluation, "this function needs a number");
}

/* Pays for a pass over the list. */
static bool need_list(ksi_evaluation *evaluation, ksi_datum argument)
{
    return argument.type == KSI_DATUM_LIST ? ksi_spend(evaluation, argument.count)
                                           : ksi_refuse(evaluation, "this function needs a list");
}

static bool extreme(ksi_evaluation *evaluation, ksi_operator beats, const ksi_datum *candidates,
                    size_t count, ksi_datum *best)
{
    if (count == 1) {
        if (!need_list(evaluation, *candidates))
            return false;
        count = candidates->count;
        candidates = candidates->items;
    }
    if (count == 0)
        return ksi_refuse(evaluation, "the list is empty");
    *best = candidates[0];
    for (size_t i = 1; i < count; i++) {
        bool better = false;
        if (!ksi_compare(evaluation, beats, candidates[i], *best, &better))
            return false;
        *best = better ? candidates[i] : *best;
    }
    return true;
}

FUNCTION(call_min)
{
    return extreme(evaluation, KSI_OP_LESS, arguments, count, result);
}

FUNCTION(call_max)
{
    return extreme(evaluation, KSI_OP_GREATER, arguments, count, result);
}

static bool to_integer(ksi_evaluation *evaluation, ksi_datum number, double (*rounding)(double),
                       ksi_datum *result)
{
    if (!need_number(evaluation, number))
        return false;
    if (ksi_is_integer(number)) {
        *result = ksi_integer_datum(number.integer);
        return true;
    }
    if (!(number.real >= -0x1p63 && number.real < 0x1p63))
        return ksi_refuse(evaluation, ksi_integer_overflow);
    *result = ksi_integer_datum((int64_t)rounding(number.real));
    return true;
}

FUNCTION(call_int)
{
    return to_integer(evaluation, *arguments, trunc, result);
}

FUNCTION(call_ceil)
{
    return to_integer(evaluation, *arguments, ceil, result);
}

FUNCTION(call_floor)
{
    return to_integer(evaluation, *arguments, floor, result);
}

FUNCTION(call_round)
{
    return to_integer(evaluation, *arguments, nearbyint, result);
}

FUNCTION(call_float)
{
    *result = ksi_real_datum(ksi_as_real(*arguments));
    return need_number(evaluation, *arguments);
}

FUNCTION(call_abs)
{
    *result = *arguments;
    return need_number(evaluation, *result) &&
           ksi_apply_unary(evaluation, signbit(ksi_as_real(*result)) ? KSI_OP_NEGATE : KSI_OP_PLUS,
                           result);
}

FUNCTION(call_sqrt)
{
    *result = ksi_real_datum(sqrt(ksi_as_real(*arguments)));
    return need_number(evaluation, *arguments) &&
           (result->real >= 0 || ksi_refuse(evaluation, "the number is negative"));
}

static bool take_logarithm(ksi_evaluation *evaluation, double (*logarithm)(double),
                           ksi_datum number, ksi_datum *result)
{
    *result = ksi_real_datum(logarithm(ksi_as_real(number)));
    return need_number(evaluation, number) &&
           (result->real > -INFINITY || ksi_refuse(evaluation, "the number is not positive"));
}

FUNCTION(call_log)
{
    return take_logarithm(evaluation, log, *arguments, result);
}

FUNCTION(call_log2)
{
    return take_logarithm(evaluation, log2, *arguments, result);
}

FUNCTION(call_exp)
{
    *result = ksi_real_datum(exp(ksi_as_real(*arguments)));
    return need_number(evaluation, *arguments) &&
           (isfinite(result->real) || ksi_refuse(evaluation, "the result is too large"));
}

FUNCTION(call_sin)
{
    *result = ksi_real_datum(sin(ksi_as_real(*arguments)));
    return need_number(evaluation, *arguments);
}

FUNCTION(call_cos)
{
    *result = ksi_real_datum(cos(ksi_as_real(*arguments)));
    return need_number(evaluation, *arguments);
}

FUNCTION(call_pow)
{
    *result = arguments[0];
    return ksi_apply_binary(evaluation, KSI_OP_POWER, result, arguments[1]);
}

FUNCTION(call_list)
{
    *result = *arguments;
    return need_list(evaluation, *arguments);
}

FUNCTION(call_len)
{
    *result = ksi_integer_datum(arguments->count);
    return need_list(evaluation, *arguments);
}

FUNCTION(call_sum)
{
    *result = ksi_integer_datum(0);
    bool done = need_list(evaluation, *arguments);
    for (size_t i = 0; done && i < arguments->count; i++)
        done = ksi_apply_binary(evaluation, KSI_OP_ADD, result, arguments->items[i]);
    return done;
}

/* Whether some item of the list is `wanted`. */
static bool has_truth(ksi_datum list, bool wanted)
{
    for (size_t i = 0; list.type == KSI_DATUM_LIST && i < list.count; i++)
        if (ksi_is_true(list.items[i]) == wanted)
            return true;
    return false;
}

FUNCTION(call_any)
{
    *result = ksi_boolean_datum(has_truth(*arguments, true));
    return need_list(evaluation, *arguments);
}

FUNCTION(call_all)
{
    *result = ksi_boolean_datum(!has_truth(*arguments, false));
    return need_list(evaluation, *arguments);
}

FUNCTION(call_range)
{
    for (size_t i = 0; i < count; i++)
        if (!ksi_is_integer(arguments[i]))
            return ksi_refuse(evaluation, "range() needs integers");
    int64_t first = count > 1 ? arguments[0].integer : 0, stop = arguments[count > 1].integer;
    int64_t step = count > 2 ? arguments[2].integer : 1;
    if (step == 0)
        return ksi_refuse(evaluation, "the step of range() is zero");

    /* Unsigned, since the distance between two integers may not be one. */
    uint64_t length = 0;
    if (step > 0 && first < stop)
        length = ((uint64_t)stop - (uint64_t)first - 1) / (uint64_t)step + 1;
    else if (step < 0 && first > stop)
        length = ((uint64_t)first - (uint64_t)stop - 1) / -(uint64_t)step + 1;
    ksi_datum *items = ksi_allocate_items(evaluation, length);
    if (!items)
        return false;
    for (uint64_t i = 0; i < length; i++)
        items[i] = ksi_integer_datum((int64_t)((uint64_t)first + i * (uint64_t)step));
    *result = (ksi_datum){KSI_DATUM_LIST, (uint32_t)length, .items = items};
    return true;
}

static const ksi_function functions[] = {
    {"abs", 1, 1, call_abs},     {"all", 1, 1, call_all},        {"any", 1, 1, call_any},
    {"ceil", 1, 1, call_ceil},   {"cos", 1, 1, call_cos},        {"exp", 1, 1, call_exp},
    {"float", 1, 1, call_float}, {"floor", 1, 1, call_floor},    {"int", 1, 1, call_int},
    {"len", 1, 1, call_len},     {"list", 1, 1, call_list},      {"log", 1, 1, call_log},
    {"log2", 1, 1, call_log2},   {"max", 1, SIZE_MAX, call_max}, {"min", 1, SIZE_MAX, call_min},
    {"pow", 2, 2, call_pow},     {"range", 1, 3, call_range},    {"round", 1, 1, call_round},
    {"sin", 1, 1, call_sin},     {"sqrt", 1, 1, call_sqrt},      {"sum", 1, 1, call_sum},
};

const ksi_function *ksi_find_function(const char *name)
{
    if (strncmp(name, "math.", strlen("math.")) == 0)
        name += strlen("math.");
    for (size_t i = 0; i < KSI_COUNT(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}
