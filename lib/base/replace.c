#include "base/replace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/numbers.h"

/* A draft is called FILE.<16 hexadecimal digits>.tmp. */
enum { DRAFT_DIGITS = 16, DRAFT_PATH_BYTES = PATH_MAX + DRAFT_DIGITS + sizeof "..tmp" };

typedef struct destination {
    char path[PATH_MAX]; /* with symbolic links followed */
    bool exists;
    struct stat info;
} destination;

static void name_draft(const char *path, char draft[DRAFT_PATH_BYTES])
{
    uint64_t unique = ksi_mix((uint64_t)(ksi_now() * 1e9)) ^ (uint64_t)gettid();
    snprintf(draft, DRAFT_PATH_BYTES, "%s.%016llx.tmp", path, (unsigned long long)unique);
}

static bool is_draft_of(const char *name, const char *file)
{
    size_t length = strlen(file);
    return strncmp(name, file, length) == 0 && name[length] == '.' &&
           strspn(name + length + 1, "0123456789abcdef") == DRAFT_DIGITS &&
           strcmp(name + length + 1 + DRAFT_DIGITS, ".tmp") == 0;
}

static const char *folder_of(const char *path, char folder[PATH_MAX])
{
    return dirname(memcpy(folder, path, strlen(path) + 1));
}

void ksi_remove_drafts(const char *path)
{
    char target[PATH_MAX], folder[PATH_MAX];
    DIR *listing = ksi_follow_links(path, target) ? opendir(folder_of(target, folder)) : NULL;
    if (!listing)
        return;
    const char *file = basename(target);
    for (const struct dirent *each; (each = readdir(listing));)
        if (is_draft_of(each->d_name, file))
            unlinkat(dirfd(listing), each->d_name, 0);
    closedir(listing);
}

static ks_status find_destination(const char *path, destination *file)
{
    if (!ksi_follow_links(path, file->path))
        return ksi_fail_errno("write", path);
    file->exists = stat(file->path, &file->info) == 0;
    if (file->exists && !S_ISREG(file->info.st_mode)) /* a file would take a device's place */
        return ksi_fail(KS_ERROR_IO, "cannot write %s: it is not a regular file", path);
    return KS_OK;
}

/* Access control lists are among these. */
static bool copy_extended_attributes(const char *path, int draft)
{
    char names[1024], value[4096];
    fremovexattr(draft, "system.posix_acl_access"); /* the folder's default is for new files */
    ssize_t length = listxattr(path, names, sizeof names);
    for (const char *name = names; name - names < length; name += strlen(name) + 1) {
        ssize_t size = getxattr(path, name, value, sizeof value);
        if (size < 0 || fsetxattr(draft, name, value, (size_t)size, 0) != 0)
            return false;
    }
    return length >= 0 || errno == ENOTSUP;
}

/* Copies the file's owner, attributes and mode to the draft. False if renaming the draft over the
 * file would still change something: one of those could not be copied, or the file has other hard
 * links. */
static bool make_alike(int draft, const destination *file)
{
    const struct stat *old = &file->info;
    struct stat own;
    bool is_owned_alike =
        (fstat(draft, &own) == 0 && own.st_uid == old->st_uid && own.st_gid == old->st_gid) ||
        fchown(draft, old->st_uid, old->st_gid) == 0;
    bool has_group = is_owned_alike || fchown(draft, (uid_t)-1, old->st_gid) == 0;
    bool has_attributes = copy_extended_attributes(file->path, draft);

    /* Another group gets no more than everybody has. */
    mode_t mode = old->st_mode & ALLPERMS;
    fchmod(draft, has_group ? mode : (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3);
    return is_owned_alike && has_attributes && old->st_nlink == 1;
}

/* The room is reserved first, so that a full disk leaves the file as it was. */
static bool overwrite(const char *path, const destination *file, const void *data, size_t size)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    int error = size > 0 ? posix_fallocate(descriptor, 0, (off_t)size) : 0;
    if (error != 0)
        error = ftruncate(descriptor, file->info.st_size) == 0 ? error : errno;
    else if (!ksi_write_all(descriptor, data, size) || ftruncate(descriptor, (off_t)size) != 0 ||
             fsync(descriptor) != 0)
        error = errno;
    close(descriptor);
    errno = error;
    return error == 0;
}

/* Only root can give a draft to another user. So the draft stands in under the file's name while
 * the file itself is rewritten under a second name, and then the file takes its name back. */
static bool rename_and_swap_back(const char *draft, const destination *file, const void *data,
                                 size_t size)
{
    char folder[PATH_MAX], aside[DRAFT_PATH_BYTES];
    name_draft(file->path, aside);

    /* In a folder like /tmp, a second name for another user's file could never be removed. */
    struct stat info;
    uid_t user = geteuid();
    bool is_protected = stat(folder_of(file->path, folder), &info) == 0 && info.st_mode & S_ISVTX &&
                        user != info.st_uid && user != file->info.st_uid;
    bool is_linked = (!is_protected || user == 0) && link(file->path, aside) == 0;

    bool is_renamed = rename(draft, file->path) == 0;
    int error = errno;
    if (is_renamed &&
        !(is_linked && overwrite(aside, file, data, size) && rename(aside, file->path) == 0))
        ksi_log(KS_LOG_WARNING, "%s is saved, but could not keep its owner or its other names",
                file->path);
    unlink(aside);
    errno = error;
    return is_renamed;
}

/* Makes a rename durable. Some file systems cannot, which loses nothing that was promised. */
static void sync_folder_of(const char *path)
{
    char folder[PATH_MAX];
    int descriptor = open(folder_of(path, folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

/* As when the folder is read-only or sticky, or the file is mounted into a container. The file can
 * then only be overwritten in place. */
static bool forbids_renaming(const destination *file)
{
    return file->exists && (errno == EACCES || errno == EPERM || errno == EROFS || errno == EBUSY);
}

ks_status ksi_replace_file(const char *path, const void *data, size_t size, mode_t mode)
{
    destination file;
    KSI_TRY(find_destination(path, &file));
    char draft[DRAFT_PATH_BYTES];
    name_draft(file.path, draft);
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          file.exists ? S_IRUSR | S_IWUSR : mode);
    bool done = false;
    if (descriptor >= 0) {
        bool is_alike = !file.exists || make_alike(descriptor, &file);
        done = ksi_write_all(descriptor, data, size) && fsync(descriptor) == 0 &&
               (is_alike ? rename(draft, file.path) == 0
                         : rename_and_swap_back(draft, &file, data, size));
    }
    done = done || (forbids_renaming(&file) && overwrite(file.path, &file, data, size));
    ks_status status = done ? KS_OK : ksi_fail_errno("write", path);
    if (descriptor >= 0) {
        close(descriptor);
        unlink(draft);
        sync_folder_of(file.path);
    }
    return status;
}

static bool wants_gzip(const char *path)
{
    unsigned char start[2];
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : pread(descriptor, start, sizeof start, 0);
    if (descriptor >= 0)
        close(descriptor);
    if (length > 0)
        return length == sizeof start && start[0] == 0x1f && start[1] == 0x8b;
    const char *extension = strrchr(path, '.');
    return extension && strcmp(extension, ".gz") == 0;
}

static ks_status save_gzipped(const char *path, const void *data, size_t size)
{
    enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };
    z_stream stream = {.next_in = (Bytef *)data, .avail_in = (uInt)size};
    if (size > KSI_MAX_FILE_BYTES)
        return ksi_fail(KS_ERROR_LIMIT, "%s would hold more than the limit of %d MiB", path,
                        KSI_MAX_FILE_BYTES >> 20);
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                     MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return ksi_out_of_memory();
    stream.avail_out = (uInt)deflateBound(&stream, size);
    Bytef *packed = stream.next_out = malloc(stream.avail_out);
    ks_status status = packed && deflate(&stream, Z_FINISH) == Z_STREAM_END
                           ? ksi_replace_file(path, packed, stream.total_out, DEFFILEMODE)
                           : ksi_out_of_memory();
    deflateEnd(&stream);
    free(packed);
    return status;
}

/* A rename asks only the folder for permission. */
static ks_status check_not_read_only(const char *path)
{
    bool may_write = faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 || errno == ENOENT;
    return may_write ? KS_OK : ksi_fail_errno("write", path);
}

ks_status ksi_save_file(const char *path, const void *data, size_t size)
{
    KSI_TRY(check_not_read_only(path));
    return wants_gzip(path) ? save_gzipped(path, data, size)
                            : ksi_replace_file(path, data, size, DEFFILEMODE);
}

ks_status ksi_check_writable(const char *path)
{
    destination file;
    KSI_TRY(find_destination(path, &file));
    KSI_TRY(check_not_read_only(path));
    if (path[strlen(path) - 1] == '/')
        return ksi_fail(KS_ERROR_IO, "cannot write %s: it names a folder", path);

    /* Permissions do not tell all, so a draft is made, in the nearest folder that exists. */
    char folder[PATH_MAX], draft[DRAFT_PATH_BYTES];
    for (const char *parent; strlen(parent = folder_of(file.path, folder)) < strlen(file.path) &&
                             access(parent, F_OK) != 0;)
        memcpy(file.path, parent, strlen(parent) + 1);
    name_draft(file.path, draft);
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor < 0)
        return ksi_fail_errno("write", path);
    close(descriptor);
    unlink(draft);
    return KS_OK;
}
