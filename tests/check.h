/* cmocka, and assertions on statuses that show the library's message. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <kernelselect/kernelselect.h>

/* cmocka's failures jump away, which the analyzer has to be told. */
#define fail_test(...)                                                                             \
    do {                                                                                           \
        fail_msg(__VA_ARGS__);                                                                     \
        __builtin_unreachable();                                                                   \
    } while (0)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        ks_status status_ = (call);                                                                \
        if (status_ != KS_OK)                                                                      \
            fail_test("%s gave %s: %s", #call, ks_status_name(status_), ks_last_error());          \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_test("\"%s\" is not in \"%s\"", part, text);                                      \
    } while (0)

/* The call fails with that status, and its message names the cause. */
#define assert_fails(call, status, cause)                                                          \
    do {                                                                                           \
        assert_string_equal(ks_status_name(call), ks_status_name(status));                         \
        assert_contains(ks_last_error(), cause);                                                   \
    } while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))

/* For tests that fork while other threads run. These sanitizers replace malloc() with one that may
 * stay locked in the child, which then hangs. The build without sanitizers runs those tests. */
static inline void skip_unless_malloc_survives_a_fork(void)
{
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
    skip();
#endif
}
