#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/text.h"
#include "base/threads.h"

static const char *const level_names[] = {"off", "warning", "info", "debug"};

static pthread_once_t environment_read = PTHREAD_ONCE_INIT;
static ksi_mutex sink_lock;
static _Atomic ks_log_level threshold;
static ks_log_fn *sink;
static void *sink_user;

static void print_to_stderr(void *user, ks_log_level level, const char *message)
{
    (void)user;
    fprintf(stderr, "kernelselect: %s: %s\n", level_names[level], message);
}

static void read_environment(void)
{
    const char *wanted = getenv("KS_LOG");
    if (!wanted || !*wanted)
        return;
    sink = print_to_stderr;
    for (size_t level = 0; level < KSI_COUNT(level_names); level++) {
        if (ksi_same_word(wanted, level_names[level])) {
            threshold = (ks_log_level)level;
            return;
        }
    }
    threshold = KS_LOG_WARNING;
    print_to_stderr(NULL, KS_LOG_WARNING, "KS_LOG must be off, warning, info or debug");
}

void ks_set_log(ks_log_level level, ks_log_fn *log, void *user)
{
    pthread_once(&environment_read, read_environment);
    ksi_lock(&sink_lock);
    sink = log;
    sink_user = user;
    threshold = level;
    ksi_unlock(&sink_lock);
}

void ksi_log(ks_log_level level, const char *format, ...)
{
    pthread_once(&environment_read, read_environment);
    if (level > threshold)
        return;

    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    ksi_lock(&sink_lock);
    if (sink)
        sink(sink_user, level, message);
    ksi_unlock(&sink_lock);
}
