#include "base/exit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"

static const double longest_wait_seconds = 5;

static atomic_bool is_exiting;
static atomic_long delays;

ks_status ksi_delay_exit(void)
{
    delays++;
    if (!is_exiting)
        return KS_OK;
    delays--;
    return ksi_fail(KS_ERROR_CANCELLED, "the process is exiting");
}

void ksi_allow_exit(void)
{
    delays--;
}

bool ksi_is_exiting(void)
{
    return is_exiting;
}

static void wait_for_threads(void)
{
    if (atomic_exchange(&is_exiting, true))
        return;
    for (double until = ksi_now() + longest_wait_seconds; delays > 0 && ksi_now() < until;)
        usleep(1000);
}

void ksi_wait_before_latest_exit_handlers(void)
{
    atexit(wait_for_threads);
}

static void forget_parents_threads(void)
{
    delays = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's support for C++'s thread_local
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library);
extern void *__dso_handle;
// NOLINTEND(bugprone-reserved-identifier)

static void end_main_thread(void *unused)
{
    (void)unused;
    wait_for_threads();
}

/* Exit handlers run newest first, so ours cannot get ahead of a library that is being loaded at
 * that very moment. But exit() runs the calling thread's destructors before any handler, and the
 * main thread's run at no other time. */
__attribute__((constructor)) static void watch_exit(void)
{
    if (gettid() == getpid())
        __cxa_thread_atexit_impl(end_main_thread, NULL, &__dso_handle);
    pthread_atfork(NULL, NULL, forget_parents_threads);
}
