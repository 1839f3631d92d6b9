#include "base/threads.h"

#include <signal.h>

unsigned ksi_fork_depth;

static pthread_rwlock_t forking = PTHREAD_RWLOCK_INITIALIZER; /* its writer is fork() */
static pthread_mutex_t renewing = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
    pthread_rwlock_wrlock(&forking);
}

static void start_child(void)
{
    /* Unlocking is not enough: the lock remembers the parent's thread, and its waiting readers. */
    pthread_rwlock_unlock(&forking);
    pthread_rwlock_init(&forking, NULL);
    pthread_mutex_init(&renewing, NULL);
    ksi_fork_depth++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, ksi_allow_fork, start_child);
}

void ksi_delay_fork(void)
{
    pthread_rwlock_rdlock(&forking);
}

void ksi_allow_fork(void)
{
    pthread_rwlock_unlock(&forking);
}

void ksi_lock(ksi_mutex *mutex)
{
    if (mutex->fork_depth != ksi_fork_depth) {
        pthread_mutex_lock(&renewing);
        if (mutex->fork_depth != ksi_fork_depth)
            pthread_mutex_init(&mutex->mutex, NULL);
        mutex->fork_depth = ksi_fork_depth;
        pthread_mutex_unlock(&renewing);
    }
    pthread_mutex_lock(&mutex->mutex);
}

void ksi_unlock(ksi_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->mutex);
}

bool ksi_thread_start(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                      void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}
