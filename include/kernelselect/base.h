/* Statuses, messages, logging and the small values that every other header uses.
 *
 * Rules that hold throughout the library:
 *
 * - A call that can fail returns a ks_status and leaves a message for ks_last_error(). On failure
 *   it sets its out-pointer to NULL.
 * - What comes back through an out-pointer is the caller's, to be given to the matching _release,
 *   which accepts NULL. A pointer to const, however it comes back, is borrowed instead, and lives
 *   as long as the handle it came from. A handle keeps alive whatever it was made from, so any
 *   order of release is right.
 * - Strings, arrays and option structs are copied. Device buffers and streams stay the caller's.
 * - An accessor given NULL or an index out of range returns NULL, 0 or NaN.
 * - An option struct starts with its size, which its _INIT macro sets. Unless a field says
 *   otherwise, zero asks for the default, and NULL for the whole struct asks for all of them.
 *
 *       ks_context_options options = {KS_CONTEXT_OPTIONS_INIT, .results = "tuning.json"};  // C
 *       ks_context_options options = {KS_CONTEXT_OPTIONS_INIT};                            // C++
 */
#ifndef KERNELSELECT_BASE_H
#define KERNELSELECT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of these headers. A later minor version only adds to them. */
#define KS_VERSION_MAJOR 1
#define KS_VERSION_MINOR 1

#define KS_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define KS_BEGIN_DECLS extern "C" {
#define KS_END_DECLS }
extern "C++" template <class Options> inline Options ks_sized()
{
    Options options = Options();
    options.struct_size = sizeof(Options);
    return options;
}
#define KS_SIZED(type) ks_sized<type>()
#else
#define KS_BEGIN_DECLS
#define KS_END_DECLS
#define KS_SIZED(type) .struct_size = sizeof(type)
#endif

KS_BEGIN_DECLS

typedef enum ks_status {
    KS_OK = 0,
    KS_ERROR_ARGUMENT = 1,     /* the caller passed something that makes no sense */
    KS_ERROR_MEMORY = 2,       /* out of host or device memory */
    KS_ERROR_IO = 3,           /* a file could not be read or written */
    KS_ERROR_FORMAT = 4,       /* a file or a text is malformed, or of a later version */
    KS_ERROR_LIMIT = 5,        /* input is past a stated limit */
    KS_ERROR_NOT_FOUND = 6,    /* no such family, record or legal configuration */
    KS_ERROR_UNSUPPORTED = 7,  /* valid, but not with this family, GPU or source of measurements */
    KS_ERROR_UNAVAILABLE = 8,  /* no GPU, or one of NVIDIA's libraries is missing or refuses */
    KS_ERROR_ILLEGAL = 9,      /* the configuration cannot serve this problem on this GPU */
    KS_ERROR_COMPILE = 10,     /* the message holds the compiler's log */
    KS_ERROR_CUDA = 11,        /* a driver call failed */
    KS_ERROR_DEVICE_LOST = 12, /* a kernel faulted: the process cannot use the GPU any more */
    KS_ERROR_NOT_READY = 13,   /* the kernel is not loaded, and loading it now is not allowed */
    KS_ERROR_BUDGET = 14,      /* the budget ran out before any candidate was timed */
    KS_ERROR_CANCELLED = 15    /* cancelled before any candidate was timed */
} ks_status;

/* Gives the version of the loaded library as a static string, such as "1.1.0". */
KS_API const char *ks_version(void);

/* Gives a static string, such as "not_found". */
KS_API const char *ks_status_name(ks_status status);

/* Gives the cause of this thread's latest failure. The library owns the text, which is valid until
 * the thread's next call into it. A call that succeeds does not clear it. */
KS_API const char *ks_last_error(void);

typedef enum ks_log_level {
    KS_LOG_OFF = 0,
    KS_LOG_WARNING = 1,
    KS_LOG_INFO = 2,
    KS_LOG_DEBUG = 3
} ks_log_level;

/* Called from any thread, one call at a time. It must not call into the library. */
typedef void ks_log_fn(void *user, ks_log_level level, const char *message);

/* Sends the process's messages up to `level` to `log`, which gets `user`. Until this is called the
 * library is silent, unless the environment's KS_LOG (warning, info or debug) asks for messages on
 * stderr. */
KS_API void ks_set_log(ks_log_level level, ks_log_fn *log, void *user);

/* The same type as CUstream and cudaStream_t. A launch runs in the CUDA context of its stream.
 *
 * NULL is the legacy default stream of this thread's current context, green or not, or of the
 * primary context if the thread has none on that GPU. It is so even in a host that is built with
 * per-thread default streams, which must pass cudaStreamPerThread to mean its own. */
typedef struct CUstream_st *ks_stream;

typedef enum ks_dtype {
    KS_DTYPE_NONE = 0,
    KS_F16 = 1,
    KS_BF16 = 2,
    KS_F32 = 3,
    KS_F64 = 4,
    KS_I8 = 5,
    KS_I16 = 6,
    KS_I32 = 7,
    KS_I64 = 8,
    KS_U8 = 9,
    KS_U16 = 10,
    KS_U32 = 11,
    KS_U64 = 12,
    KS_E4M3 = 13, /* FP8 with no infinities, up to 448. Since 1.1. */
    KS_E5M2 = 14  /* FP8, up to 57,344. Since 1.1. */
} ks_dtype;

/* Gives a static string, such as "bf16". */
KS_API const char *ks_dtype_name(ks_dtype dtype);

typedef enum ks_value_type {
    KS_VALUE_INTEGER = 0,
    KS_VALUE_REAL = 1,
    KS_VALUE_BOOLEAN = 2,
    KS_VALUE_STRING = 3
} ks_value_type;

/* The value of a parameter. This struct never grows, so it can stand in arrays. */
typedef struct ks_value {
    ks_value_type type;
    int64_t integer; /* also a boolean, as 0 or 1 */
    double real;
    const char *string;
} ks_value;

/* Frees a text that came back through a `char **`. */
KS_API void ks_text_release(char *text);

KS_END_DECLS

#endif
