/* Failing with a message, and logging. */
#pragma once

#include <kernelselect/base.h>

#define KSI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define KSI_COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))

/* Being cold moves each failure's code out of the way of a launch that passes its checks. */
void ksi_set_message(const char *format, ...) KSI_PRINTF(1) __attribute__((cold));
void ksi_prefix_message(const char *format, ...) KSI_PRINTF(1) __attribute__((cold));

/* Macros, so that the compiler and the analyzer see which status comes back. */
#define ksi_fail(status, ...) (ksi_set_message(__VA_ARGS__), (status))
#define ksi_out_of_memory() ksi_fail(KS_ERROR_MEMORY, "out of memory")

/* Passes a failure on, with "where: " before its message. */
#define ksi_fail_in(status, ...) (ksi_prefix_message(__VA_ARGS__), (status))

#define KSI_TRY(call)                                                                              \
    do {                                                                                           \
        ks_status tried_ = (call);                                                                 \
        if (tried_ != KS_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

/* For public functions: the message names the function and the argument. */
#define KSI_REQUIRE(pointer)                                                                       \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return ksi_fail(KS_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);              \
    } while (0)

#define KSI_REQUIRE_OUT(pointer)                                                                   \
    do {                                                                                           \
        KSI_REQUIRE(pointer);                                                                      \
        *(pointer) = NULL;                                                                         \
    } while (0)

void ksi_log(ks_log_level level, const char *format, ...) KSI_PRINTF(2);

/* names[index], or "unknown" past the end. */
#define KSI_NAME(names, index) ((size_t)(index) < KSI_COUNT(names) ? (names)[index] : "unknown")
