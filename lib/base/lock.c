#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/replace.h"
#include "base/threads.h"

/* A lock lasts as long as any copy of its descriptor, so a forked child closes its copies. */
static ksi_file_lock *open_locks;
static ksi_mutex list_mutex;

static void close_in_child(void)
{
    for (; open_locks; open_locks = open_locks->next) {
        close(open_locks->descriptor);
        open_locks->descriptor = -1;
    }
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, close_in_child);
}

static bool open_lock(ksi_file_lock *lock, const char *path, int flags)
{
    ksi_delay_fork();
    lock->descriptor = open(path, flags | O_CLOEXEC, DEFFILEMODE);
    int error = errno;
    if (lock->descriptor >= 0) {
        ksi_lock(&list_mutex);
        lock->next = open_locks;
        open_locks = lock;
        ksi_unlock(&list_mutex);
    }
    ksi_allow_fork();
    errno = error;
    return lock->descriptor >= 0;
}

static void close_lock(ksi_file_lock *lock)
{
    int error = errno;
    ksi_delay_fork();
    ksi_lock(&list_mutex);
    ksi_file_lock **link = &open_locks;
    while (*link != lock)
        link = &(*link)->next;
    *link = lock->next;
    ksi_unlock(&list_mutex);
    close(lock->descriptor);
    lock->descriptor = -1;
    ksi_allow_fork();
    errno = error;
}

/* A killed writer leaves the lock file to the next, who may be another user, so anyone may open it.
 * One that release 1.0 left may be read-only, which is enough except on NFS. */
static bool open_lock_file(ksi_file_lock *lock)
{
    if (open_lock(lock, lock->path, O_RDWR | O_CREAT | O_EXCL)) {
        fchmod(lock->descriptor, DEFFILEMODE);
        return true;
    }
    if (errno != EEXIST)
        return false;
    if (open_lock(lock, lock->path, O_RDWR | O_NOFOLLOW) ||
        (errno == EACCES && open_lock(lock, lock->path, O_RDONLY | O_NOFOLLOW)))
        return true;
    if (errno == ENOENT) /* its holder has just removed it */
        errno = EWOULDBLOCK;
    return false;
}

/* False, with errno set; EWOULDBLOCK means that another has the lock. */
static bool try_lock(ksi_file_lock *lock)
{
    if (!open_lock_file(lock))
        return false;
    if (flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0) {
        struct stat held, named; /* the last holder may have removed the file since it was opened */
        if (fstat(lock->descriptor, &held) == 0 && stat(lock->path, &named) == 0 &&
            held.st_ino == named.st_ino)
            return true;
        errno = EWOULDBLOCK;
    }
    close_lock(lock);
    return false;
}

/* False if a handler of SIGINT ran. Other signals are put off until the sleep is over, so that a
 * host's timers and children do not end the wait. */
static bool sleep_unless_interrupted(double seconds)
{
    sigset_t callers, mask;
    pthread_sigmask(SIG_SETMASK, NULL, &callers);
    sigfillset(&mask);
    if (!sigismember(&callers, SIGINT))
        sigdelset(&mask, SIGINT);
    return ppoll(NULL, 0, &(struct timespec){.tv_nsec = (long)(1e9 * seconds)}, &mask) == 0;
}

static ks_status wait_for(ksi_file_lock *lock, const char *path, double seconds)
{
    const double shortest_sleep = 0.001, longest_sleep = 0.05, long_wait = 5;
    const double chmod_wait = 0.5; /* a new lock file is unreadable until its maker's fchmod() */
    bool has_warned = false;
    for (double start = ksi_now(); !try_lock(lock);) {
        int error = errno;
        double waited = ksi_now() - start;
        bool is_unreadable = error == EACCES && access(lock->path, F_OK) == 0;
        errno = error;
        if (error != EWOULDBLOCK && !(is_unreadable && waited < chmod_wait))
            return is_unreadable ? ksi_fail_errno("open", lock->path)
                                 : ksi_fail_errno("write", path);
        if (waited >= seconds)
            return ksi_fail(KS_ERROR_NOT_READY, "another writer holds %s", lock->path);
        if (waited > long_wait && !has_warned) {
            ksi_log(KS_LOG_WARNING, "waiting for the writer that holds %s", lock->path);
            has_warned = true;
        }
        if (!sleep_unless_interrupted(fmin(shortest_sleep + waited / 8, longest_sleep)))
            return ksi_fail(KS_ERROR_CANCELLED, "interrupted while waiting for %s", lock->path);
    }
    return KS_OK;
}

ks_status ksi_file_lock_take(const char *path, double seconds, ksi_file_lock *lock)
{
    char target[PATH_MAX];
    lock->descriptor = -1;
    if (!ksi_follow_links(path, target))
        return ksi_fail_errno("write", path);
    snprintf(lock->path, sizeof lock->path, "%s.lock", target);
    KSI_TRY(ksi_make_directories(dirname(target), ACCESSPERMS));
    KSI_TRY(wait_for(lock, path, seconds));
    ksi_remove_drafts(path);
    return KS_OK;
}

bool ksi_file_lock_try_in_place(const char *path, ksi_file_lock *lock)
{
    lock->path[0] = '\0';
    if (!open_lock(lock, path, O_RDWR) || flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0)
        return true;
    close_lock(lock);
    return errno != EWOULDBLOCK; /* a file system without locks still takes a log */
}

void ksi_file_lock_drop(ksi_file_lock *lock)
{
    if (lock->descriptor < 0)
        return;
    struct stat file; /* one with contents is somebody's own, like Cargo.lock */
    if (lock->path[0] && fstat(lock->descriptor, &file) == 0 && file.st_size == 0)
        unlink(lock->path);
    flock(lock->descriptor, LOCK_UN); /* a child may not have closed its copy yet */
    close_lock(lock);
}
