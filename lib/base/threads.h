/* Threads and locks in a process that may fork at any moment. A child has only the thread that
 * forked, so it must neither wait for the others' locks nor see their changes half made. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/status.h"

/* Greater in a child than in its parent. Whatever cannot cross a fork notes it when it is made. */
extern __attribute__((visibility("hidden"))) unsigned ksi_fork_depth;

/* Starts as {0}, and is unlocked in a child whoever held it in the parent. */
typedef struct ksi_mutex {
    pthread_mutex_t mutex;
    atomic_uint fork_depth;
} ksi_mutex;

void ksi_lock(ksi_mutex *mutex);
void ksi_unlock(ksi_mutex *mutex);

/* fork() waits while any thread is between these, which nest. Put them around changes to what a
 * child may use. Do not log or call the host between them: Python forks with its global lock held,
 * and its callbacks wait for that lock. */
void ksi_delay_fork(void);
void ksi_allow_fork(void);

/* With all signals blocked, so that they stay with the host's threads. `attributes` may be NULL. */
bool ksi_thread_start(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                      void *argument);
