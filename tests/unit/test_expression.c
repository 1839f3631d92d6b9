/* Messages and limits. tests/python/test_expression.py holds the values against Python's. */
#include <stdlib.h>

#include "check.h"
#include "expression/expression.h"

static ks_status evaluate(const char *text)
{
    json_t *values;
    ks_status status = ksi_expression_list(text, &values);
    json_decref(values);
    return status;
}

/* `middle` between `count` of each. */
static ks_status evaluate_repeated(const char *before, const char *middle, const char *after,
                                   int count)
{
    ksi_text text = {0};
    ksi_text_printf(&text, "[");
    for (int i = 0; i < 2 * count + 1; i++)
        ksi_text_printf(&text, "%s", i < count ? before : i == count ? middle : after);
    ksi_text_printf(&text, "]");
    ks_status status = evaluate(text.data);
    free(text.data);
    return status;
}

TEST(an_error_points_at_its_column)
{
    static const struct {
        const char *text, *column, *cause;
    } cases[] = {
        {"", "column 1 ", "expected a name or a value"},
        {"[1 + * 2]", "column 6 ", "expected a name or a value"},
        {"[1, 2", "column 6 ", "expected \"]\""},
        {"[1] 2", "column 5 ", "expected an operator"},
        {"[1 && 2]", "column 4 ", "write and, or and not"},
        {"[1 = 2]", "column 4 ", "write =="},
        {"[1, tile]", "column 5 ", "unknown name \"tile\""},
        {"[i for i in [1]] + [i]", "column 21 ", "unknown name \"i\""},
        {"[1, 'a]", "column 5 ", "not closed"},
        {"[12abc]", "column 2 ", "not a number"},
        {"[min()]", "column 2 ", "wrong number of arguments"},
        {"[__import__('os')]", "column 2 ", "there is no function \"__import__\""},
        {"[1 + 4 // (2 - 2)]", "column 8 ", "division by zero"},
        {"[1, 'a' < 2]", "column 9 ", "unlike types"},
        {"[2 ** 62 * 2]", "column 10 ", "more than 64 bits"},
        {"[9 ** 9 ** 9]", "column 4 ", "more than 64 bits"},
        {"[99999999999999999999]", "column 2 ", "more than 64 bits"},
        {"[1e308 * 10]", "column 1 ", "not finite"},
        {"4", "column 1 ", "not a list"},
    };
    for (size_t i = 0; i < KSI_COUNT(cases); i++) {
        assert_int_not_equal(evaluate(cases[i].text), KS_OK);
        assert_contains(ks_last_error(), cases[i].column);
        assert_contains(ks_last_error(), cases[i].cause);
    }
}

TEST(nesting_is_limited_but_a_long_chain_is_not)
{
    assert_ok(evaluate_repeated("(", "1", ")", 60));
    assert_fails(evaluate_repeated("(", "1", ")", 20000), KS_ERROR_LIMIT, "nested");
    assert_fails(evaluate_repeated("-", "1", "", 20000), KS_ERROR_LIMIT, "nested");
    assert_fails(evaluate_repeated("1**", "1", "", 20000), KS_ERROR_LIMIT, "nested");
    assert_fails(evaluate_repeated("1 if 1 else ", "1", "", 2000), KS_ERROR_LIMIT, "nested");
    assert_fails(evaluate_repeated("", "1", " for i in [1]", 9), KS_ERROR_LIMIT, "loops");
    assert_ok(evaluate_repeated("1+", "1", "", 49000));
    assert_fails(evaluate_repeated("1+", "1", "", 50000), KS_ERROR_LIMIT, "longer");
}

TEST(work_is_limited)
{
    assert_ok(evaluate("[2 * i for i in range(65535)]"));
    assert_fails(evaluate("range(10**18)"), KS_ERROR_LIMIT, "million steps");
    assert_fails(evaluate("range(-2**62, 2**62 - 1 + 2**62)"), KS_ERROR_LIMIT, "million steps");
    assert_fails(evaluate("[1 for r in [range(1000)] for a in r for b in r for c in r if False]"),
                 KS_ERROR_LIMIT, "million steps");
    assert_fails(evaluate("[-1 in r for r in [range(99999)] for a in r]"), KS_ERROR_LIMIT,
                 "million steps");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_points_at_its_column),
        cmocka_unit_test(nesting_is_limited_but_a_long_chain_is_not),
        cmocka_unit_test(work_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
