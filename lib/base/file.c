#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"

ks_status ksi_fail_errno(const char *action, const char *path)
{
    if (errno == ENOMEM)
        return ksi_out_of_memory();
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    return ksi_fail(KS_ERROR_IO, "cannot %s %s: %s", action, path, cause);
}

static ks_status read_stream(gzFile file, const char *path, ksi_text *contents)
{
    char block[1 << 14];
    int length;
    while (!contents->failed && (length = gzread(file, block, sizeof block)) > 0) {
        if (contents->length + (size_t)length > KSI_MAX_FILE_BYTES)
            return ksi_fail(KS_ERROR_LIMIT, "%s holds more than the limit of %d MiB", path,
                            KSI_MAX_FILE_BYTES >> 20);
        ksi_text_add(contents, block, (size_t)length);
    }

    int error;
    const char *cause = gzerror(file, &error);
    if (error == Z_ERRNO)
        return ksi_fail_errno("read", path);
    if (error == Z_MEM_ERROR)
        return ksi_out_of_memory();
    return error == Z_OK ? KS_OK : ksi_fail(KS_ERROR_FORMAT, "damaged gzip data in %s", cause);
}

ks_status ksi_read_file(const char *path, char **data, size_t *size)
{
    *data = NULL;
    errno = ENOMEM; /* gzopen() leaves errno alone when it is malloc() that failed */
    gzFile file = gzopen(path, "rbe");
    if (!file && errno == ENOENT)
        return ksi_fail(KS_ERROR_NOT_FOUND, "there is no file %s", path);
    if (!file)
        return ksi_fail_errno("open", path);

    ksi_text contents = {0};
    ks_status status = read_stream(file, path, &contents);
    gzclose(file);
    if (status != KS_OK) {
        free(contents.data);
        return status;
    }
    *size = contents.length;
    return ksi_text_finish(&contents, data);
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           memcmp(&a->st_ctim, &b->st_ctim, sizeof a->st_ctim) == 0;
}

ks_status ksi_read_shared_file(const char *path, char **data, size_t *size)
{
    enum { MOST_TRIES = 8 };
    for (int tries = 1;; tries++) {
        struct stat before, after;
        bool is_file = stat(path, &before) == 0 && S_ISREG(before.st_mode);
        ks_status status = ksi_read_file(path, data, size);
        if (!is_file || tries == MOST_TRIES || stat(path, &after) != 0 ||
            is_unchanged(&before, &after))
            return status;
        free(*data);
    }
}

bool ksi_write_all(int descriptor, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

bool ksi_follow_links(const char *path, char target[PATH_MAX])
{
    enum { MOST_LINKS = 40 }; /* as in Linux */
    char link[PATH_MAX];
    for (size_t kept = 0, followed = 0; followed <= MOST_LINKS; followed++) {
        if ((size_t)snprintf(target + kept, PATH_MAX - kept, "%s", path) >= PATH_MAX - kept) {
            errno = ENAMETOOLONG;
            return false;
        }
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0)
            return true;
        link[length] = '\0';
        const char *slash = strrchr(target, '/');
        kept = link[0] != '/' && slash ? (size_t)(slash + 1 - target) : 0;
        path = link;
    }
    errno = ELOOP;
    return false;
}

ks_status ksi_make_directories(const char *path, mode_t mode)
{
    char *partial;
    KSI_TRY(ksi_copy_string(path, &partial));
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, mode); /* a failure that matters shows in the last one */
        *slash = '/';
    }
    free(partial);
    return mkdir(path, mode) == 0 || errno == EEXIST ? KS_OK : ksi_fail_errno("create", path);
}

size_t ksi_bom_length(const char *data, size_t size)
{
    return size >= 3 && memcmp(data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}
