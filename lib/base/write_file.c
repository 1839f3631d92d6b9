/* How the command, the report and any host write an output. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <kernelselect/results.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/replace.h"

/* A name for an open descriptor may lead to a regular file, which its opener goes on writing. */
static bool is_stream(const char *path)
{
    static const char *const descriptors[] = {"/dev/stdout", "/dev/stderr", "/dev/fd/",
                                              "/proc/self/fd/"};
    for (size_t i = 0; i < KSI_COUNT(descriptors); i++)
        if (strncmp(path, descriptors[i], strlen(descriptors[i])) == 0)
            return true;
    struct stat file;
    return stat(path, &file) == 0 && !S_ISREG(file.st_mode);
}

static ks_status write_stream(const char *path, const void *data, size_t size)
{
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (descriptor < 0)
        return ksi_fail_errno("write", path);
    ks_status status =
        ksi_write_all(descriptor, data, size) ? KS_OK : ksi_fail_errno("write", path);
    close(descriptor);
    return status;
}

static bool has_writable_folder(const char *path)
{
    char target[PATH_MAX];
    return ksi_follow_links(path, target) &&
           faccessat(AT_FDCWD, dirname(target), W_OK, AT_EACCESS) == 0;
}

ks_status ks_write_file(const char *path, const void *data, size_t size)
{
    KSI_REQUIRE(path);
    if (size > 0)
        KSI_REQUIRE(data);
    if (!*path)
        return ksi_fail(KS_ERROR_ARGUMENT, "the path to write to is empty");
    if (is_stream(path))
        return write_stream(path, data, size);

    /* Taking the lock clears the drafts of killed writers. Other folders can hold neither. */
    ksi_file_lock lock = {.descriptor = -1};
    if (has_writable_folder(path))
        KSI_TRY(ksi_file_lock_take(path, INFINITY, &lock));
    ks_status status = ksi_save_file(path, data, size);
    ksi_file_lock_drop(&lock);
    return status;
}
