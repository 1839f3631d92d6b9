#include "base/lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

/* Those of ksi_replace_file(). Whoever holds the lock knows that their writers are dead. */
static void remove_drafts(const char *directory, const char *name)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    size_t length = strlen(name);
    for (const struct dirent *file; (file = readdir(listing));)
        if (strncmp(file->d_name, name, length) == 0 &&
            fnmatch(".????????????????.tmp", file->d_name + length, 0) == 0 &&
            strspn(file->d_name + length + 1, "0123456789abcdef") == 16)
            unlinkat(dirfd(listing), file->d_name, 0);
    closedir(listing);
}

/* The holder removes the lock file when done, so one that was waited for may be gone. */
static bool is_still_there(const ksi_file_lock *lock)
{
    struct stat held, named;
    return fstat(lock->descriptor, &held) == 0 && stat(lock->path, &named) == 0 &&
           held.st_ino == named.st_ino;
}

static ks_status wait_for(ksi_file_lock *lock, const char *path)
{
    for (;;) {
        lock->descriptor = open(lock->path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
        if (lock->descriptor < 0)
            return ksi_fail_errno("write", path);
        int error = flock(lock->descriptor, LOCK_EX) == 0 ? 0 : errno;
        if (error == 0 && is_still_there(lock))
            return KS_OK;
        close(lock->descriptor);
        errno = error;
        if (error != 0 && error != EINTR)
            return ksi_fail_errno("lock", path);
    }
}

ks_status ksi_file_lock_take(const char *path, ksi_file_lock *lock)
{
    char target[PATH_MAX], parent[PATH_MAX];
    if (!ksi_follow_links(path, target))
        return ksi_fail_errno("write", path);
    const char *directory = dirname(memcpy(parent, target, strlen(target) + 1));
    snprintf(lock->path, sizeof lock->path, "%s.lock", target);
    KSI_TRY(ksi_make_directories(directory, ACCESSPERMS));
    KSI_TRY(wait_for(lock, path));
    remove_drafts(directory, basename(target));
    return KS_OK;
}

void ksi_file_lock_drop(ksi_file_lock *lock)
{
    unlink(lock->path);
    flock(lock->descriptor, LOCK_UN); /* a forked child may hold the descriptor too */
    close(lock->descriptor);
}
