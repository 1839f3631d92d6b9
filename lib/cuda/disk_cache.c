/* One file for each binary, named by its key. Files appear whole, by renaming, so any number of
 * processes share a directory without a lock. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/replace.h"
#include "cuda/binary.h"
#include "cuda/driver.h"
#include "cuda/nvrtc_library.h"

#define SUFFIX ".kernel"
#define MAGIC "kscubin1" /* the digit is the format's version */

enum { KEY_DIGITS = 16, DEFAULT_LIMIT_BYTES = 1 << 30 };

/* Followed by KSI_MAX_STEPS names, each ended by a NUL and perhaps empty, and then the cubin. */
typedef struct header {
    char magic[8];
    uint64_t checksum; /* of all that follows it */
    uint64_t key, code_hash;
    int32_t registers, spill_bytes, static_shared_bytes, argument_count;
    int32_t nvrtc_version, reserved;
    double compile_seconds;
} header;

static uint64_t checksum(const char *file, size_t size)
{
    return ksi_hash(KSI_HASH_START, file + offsetof(header, key), size - offsetof(header, key));
}

static ks_status default_directory(char **directory)
{
    const char *xdg = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    ksi_text path = {0};
    if (xdg && *xdg == '/')
        ksi_text_printf(&path, "%s/kernelselect", xdg);
    else if (home && *home == '/')
        ksi_text_printf(&path, "%s/.cache/kernelselect", home);
    else
        return KS_OK;
    return ksi_text_finish(&path, directory);
}

ks_status ksi_disk_cache_init(ksi_disk_cache *cache, const ksi_compiler_options *options)
{
    const char *writable = options->cache_dir, *read_only = options->read_only_cache_dir;
    if (!writable)
        writable = secure_getenv("KS_CACHE_DIR");
    if (!read_only)
        read_only = secure_getenv("KS_READ_ONLY_CACHE_DIR");

    *cache =
        (ksi_disk_cache){.limit_bytes = options->cache_limit_bytes > 0 ? options->cache_limit_bytes
                                                                       : DEFAULT_LIMIT_BYTES};
    if (read_only && *read_only)
        KSI_TRY(ksi_copy_string(read_only, &cache->read_only_directory));
    if (!writable)
        return default_directory(&cache->directory);
    return *writable ? ksi_copy_string(writable, &cache->directory) : KS_OK;
}

void ksi_disk_cache_free(ksi_disk_cache *cache)
{
    free(cache->directory);
    free(cache->read_only_directory);
}

static bool path_of(const char *directory, uint64_t key, char path[PATH_MAX])
{
    return directory &&
           snprintf(path, PATH_MAX, "%s/%016" PRIx64 SUFFIX, directory, key) < PATH_MAX;
}

static ks_status decode(const char *file, size_t size, uint64_t key, ksi_binary **binary)
{
    header head;
    if (size < sizeof head)
        return ksi_fail(KS_ERROR_FORMAT, "it is cut short");
    memcpy(&head, file, sizeof head);
    if (memcmp(head.magic, MAGIC, sizeof head.magic) != 0 || head.key != key ||
        head.checksum != checksum(file, size))
        return ksi_fail(KS_ERROR_FORMAT, "it is damaged");

    ksi_binary model = {
        .code_hash = head.code_hash,
        .registers = head.registers,
        .spill_bytes = head.spill_bytes,
        .static_shared_bytes = head.static_shared_bytes,
        .argument_count = head.argument_count,
        .nvrtc_version = head.nvrtc_version,
        .compile_seconds = head.compile_seconds,
    };
    const char *next = file + sizeof head, *end = file + size;
    for (size_t i = 0; i < KSI_MAX_STEPS; i++) {
        const char *terminator = memchr(next, '\0', (size_t)(end - next));
        if (!terminator)
            return ksi_fail(KS_ERROR_FORMAT, "it is damaged");
        model.entries[i] = *next ? next : NULL;
        next = terminator + 1;
    }
    model.image = next;
    model.size = (size_t)(end - next);
    return ksi_binary_copy(&model, binary);
}

/* The file is code that will run in this process, so from a directory that others may be able to
 * write, only this user's own is taken. */
static ks_status read_entry(int descriptor, uint64_t key, bool must_be_ours, ksi_binary **binary)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode) ||
        about.st_size > KSI_MAX_FILE_BYTES)
        return ksi_fail(KS_ERROR_FORMAT, "it is not a cache file");
    if (must_be_ours && (about.st_uid != geteuid() || about.st_mode & (S_IWGRP | S_IWOTH)))
        return ksi_fail(KS_ERROR_IO, "another user can write to it");

    char *file = malloc((size_t)about.st_size + 1);
    if (!file)
        return ksi_out_of_memory();
    ssize_t size = read(descriptor, file, (size_t)about.st_size);
    ks_status status =
        size < 0 ? ksi_fail_errno("read", "it") : decode(file, (size_t)size, key, binary);
    free(file);
    return status;
}

static ksi_binary *find_in(const char *directory, uint64_t key, bool writable)
{
    char path[PATH_MAX];
    if (!path_of(directory, key, path))
        return NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        if (errno == EACCES && !writable)
            ksi_log(KS_LOG_WARNING, "this user may not read the cached kernel %s", path);
        return NULL;
    }

    ksi_binary *binary = NULL;
    if (read_entry(descriptor, key, writable, &binary) != KS_OK) {
        ksi_log(KS_LOG_WARNING, "the cached kernel %s will be rebuilt: %s", path, ks_last_error());
        if (writable)
            unlink(path);
    } else if (writable) {
        futimens(descriptor, NULL); /* eviction goes by the time of last use */
    }
    close(descriptor);
    return binary;
}

/* A driver cannot load what a later major version of CUDA has compiled. */
static ksi_binary *keep_if_loadable(ksi_binary *binary)
{
    int32_t driver = ksi_driver_version();
    if (binary && driver && binary->nvrtc_version / 1000 > driver / 1000) {
        free(binary);
        return NULL;
    }
    return binary;
}

/* The key leaves NVRTC's version out, so that a filled cache serves where there is no NVRTC. What a
 * newer NVRTC compiled is kept, or two environments that share a cache would undo each other's
 * work. A read-only cache is there to spare the compiler, so it serves whatever its age. */
ksi_binary *ksi_disk_cache_find(const ksi_disk_cache *cache, uint64_t key, int32_t capability)
{
    ksi_binary *binary = keep_if_loadable(find_in(cache->directory, key, true));
    if (binary && (!ksi_nvrtc_is_worth_asking(binary->nvrtc_version) ||
                   binary->nvrtc_version >= ksi_nvrtc_version(capability)))
        return binary;
    free(binary);
    return keep_if_loadable(find_in(cache->read_only_directory, key, false));
}

typedef struct listed_file {
    char name[64];
    int64_t bytes;
    double used_at;
} listed_file;

static int by_last_use(const void *a, const void *b)
{
    double first = ((const listed_file *)a)->used_at, second = ((const listed_file *)b)->used_at;
    return (first > second) - (first < second);
}

/* True also of the drafts that killed writers left, and of nothing else in the directory. */
static bool is_cache_file(const char *name)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static void evict(DIR *directory, int64_t limit_bytes)
{
    listed_file *files = NULL;
    size_t count = 0, capacity = 0;
    int64_t total = 0;
    struct stat about;
    for (const struct dirent *found; (found = readdir(directory));) {
        if (!is_cache_file(found->d_name) || strlen(found->d_name) >= sizeof files->name ||
            fstatat(dirfd(directory), found->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (KSI_RESERVE(files, capacity, count + 1) != KS_OK)
            break;
        listed_file *file = &files[count++];
        memcpy(file->name, found->d_name, strlen(found->d_name) + 1);
        file->used_at = (double)about.st_mtim.tv_sec + 1e-9 * (double)about.st_mtim.tv_nsec;
        total += file->bytes = about.st_size;
    }
    if (count > 0 && total > limit_bytes)
        qsort(files, count, sizeof *files, by_last_use);
    for (size_t i = 0; i < count && total > limit_bytes; i++) {
        unlinkat(dirfd(directory), files[i].name, 0);
        total -= files[i].bytes;
    }
    free(files);
}

static ks_status write_entry(const char *path, uint64_t key, const ksi_binary *binary)
{
    header head = {
        .key = key,
        .code_hash = binary->code_hash,
        .registers = binary->registers,
        .spill_bytes = binary->spill_bytes,
        .static_shared_bytes = binary->static_shared_bytes,
        .argument_count = binary->argument_count,
        .nvrtc_version = binary->nvrtc_version,
        .compile_seconds = binary->compile_seconds,
    };
    memcpy(head.magic, MAGIC, sizeof head.magic);
    ksi_text contents = {0};
    ksi_text_add(&contents, (const char *)&head, sizeof head);
    for (size_t i = 0; i < KSI_MAX_STEPS; i++) {
        const char *name = binary->entries[i] ? binary->entries[i] : "";
        ksi_text_add(&contents, name, strlen(name) + 1);
    }
    ksi_text_add(&contents, binary->image, binary->size);

    char *file;
    size_t size = contents.length;
    KSI_TRY(ksi_text_finish(&contents, &file));
    head.checksum = checksum(file, size);
    memcpy(file, &head, sizeof head);
    ks_status status = ksi_replace_file(path, file, size, S_IRUSR | S_IWUSR);
    free(file);
    return status;
}

void ksi_disk_cache_add(const ksi_disk_cache *cache, uint64_t key, const ksi_binary *binary)
{
    char path[PATH_MAX];
    if (!path_of(cache->directory, key, path))
        return;
    if (ksi_make_directories(cache->directory, S_IRWXU) != KS_OK ||
        write_entry(path, key, binary) != KS_OK) {
        ksi_log(KS_LOG_WARNING, "a compiled kernel is kept in memory only: %s", ks_last_error());
        return;
    }
    DIR *directory = opendir(cache->directory);
    if (directory) {
        evict(directory, cache->limit_bytes);
        closedir(directory);
    }
}
