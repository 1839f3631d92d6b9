/* The check for overlapping operands, against marking their bytes one by one. */
#include "base/numbers.h"
#include "check.h"
#include "model/overlap.h"

enum { BYTES = 4096 };
static char memory[BYTES];

static int64_t below(uint64_t *seed, int64_t limit)
{
    return (int64_t)(ksi_random(seed) % (uint64_t)limit);
}

static ksi_operand random_operand(uint64_t *seed, const char *name)
{
    ksi_operand x = {name, memory + below(seed, 200), .element_bytes = 1 << below(seed, 3)};
    x.cols = 1 + below(seed, 3);
    for (size_t i = 0; i < KSI_OPERAND_LEVELS; i++) {
        x.levels[i].count = below(seed, 5);
        x.levels[i].stride = below(seed, 64);
    }
    return x;
}

/* Adds 1 for each time that the operand covers a byte. */
static void mark(const ksi_operand *x, size_t level, int64_t offset, int *covered)
{
    if (level == KSI_OPERAND_LEVELS) {
        for (int64_t byte = 0; byte < x->cols * x->element_bytes; byte++)
            covered[(const char *)x->data - memory + offset * x->element_bytes + byte]++;
        return;
    }
    for (int64_t i = 0; i < ksi_max(x->levels[level].count, 1); i++)
        mark(x, level + 1, offset + i * x->levels[level].stride, covered);
}

TEST(the_answer_is_exact)
{
    enum { CASES = 20000 };
    uint64_t seed = 1;
    int accepted = 0;
    for (int i = 0; i < CASES; i++) {
        ksi_operand pair[2];
        pair[0] = random_operand(&seed, "out");
        pair[1] = random_operand(&seed, "in");
        int written[BYTES] = {0}, read[BYTES] = {0};
        mark(&pair[0], 0, 0, written);
        mark(&pair[1], 0, 0, read);
        bool overlaps = false;
        for (size_t byte = 0; byte < BYTES; byte++)
            overlaps |= written[byte] > 1 || (written[byte] && read[byte]);
        assert_int_equal(ksi_check_overlap(pair, 2, 1), overlaps ? KS_ERROR_ARGUMENT : KS_OK);
        accepted += !overlaps;
    }
    assert_in_range(accepted, CASES / 5, CASES - CASES / 5);
}

static const void *at(int64_t element)
{
    return (const void *)(uintptr_t)(4096 + 2 * element);
}

TEST(large_interleaved_operands_are_told_apart)
{
    enum { HEADS = 32, WIDTH = 128, ROW = 3 * HEADS * WIDTH, ROWS = 1 << 24, BATCH = 64 };
    ksi_operand out = {"out", at(0), 2, WIDTH,
                       .levels = {{ROWS, ROW}, {HEADS, WIDTH}, {BATCH, (int64_t)ROWS * ROW}}};
    ksi_operand pair[] = {out, {"in", at(ROW / 3), 2, 2 * ROW / 3, .levels = {{ROWS, ROW}}}};
    assert_ok(ksi_check_overlap(pair, 2, 2));
    pair[1].levels[0] = (ksi_level){ROWS / 3, INT64_C(3) * ROW};
    assert_ok(ksi_check_overlap(pair, 2, 2));
    pair[1].cols++;
    assert_fails(ksi_check_overlap(pair, 2, 1), KS_ERROR_ARGUMENT, "the output out overlaps in");
    pair[0].levels[1].stride--;
    assert_fails(ksi_check_overlap(pair, 1, 1), KS_ERROR_ARGUMENT, "stride of 127, parts of");
}

TEST(in_place_means_the_same_elements)
{
    ksi_operand pair[] = {{"y", at(0), 2, 8, {{4, 16}, {1, 5}}, .in_place_of = 1 << 1},
                          {"x", at(0), 2, 8, .levels = {{4, 16}}}};
    assert_ok(ksi_check_overlap(pair, 2, 1));
    pair[1].levels[0].stride = 8;
    assert_fails(ksi_check_overlap(pair, 2, 1), KS_ERROR_ARGUMENT, "the same type and strides");
    pair[1] = (ksi_operand){"x", at(16), 2, 8, .levels = {{4, 16}}};
    assert_fails(ksi_check_overlap(pair, 2, 1), KS_ERROR_ARGUMENT, "y overlaps x in part");
    pair[1].data = NULL;
    assert_ok(ksi_check_overlap(pair, 2, 1));
}

TEST(a_span_past_any_memory_is_refused)
{
    ksi_operand x = {"x", at(0), 4, 8, .levels = {{INT32_MAX, INT64_C(1) << 37}}};
    assert_fails(ksi_check_overlap(&x, 1, 0), KS_ERROR_LIMIT, "x spans more than 2^60 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_answer_is_exact),
        cmocka_unit_test(large_interleaved_operands_are_told_apart),
        cmocka_unit_test(in_place_means_the_same_elements),
        cmocka_unit_test(a_span_past_any_memory_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
