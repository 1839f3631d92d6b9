#include "cuda/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/exit.h"
#include "cuda/driver.h"

enum { TOOLKIT_COUNT = 4 };

/* NULL if that place is not set. */
static const char *toolkit(size_t index)
{
    const char *places[TOOLKIT_COUNT] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"),
                                         KSI_TOOLKIT_DIR, "/usr/local/cuda"};
    return places[index] && *places[index] ? places[index] : NULL;
}

KSI_PRINTF(1) static void *open_path(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    void *library = length < PATH_MAX ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (library)
        ksi_wait_before_latest_exit_handlers();
    ksi_log(KS_LOG_DEBUG, "%s %s", library ? "opened" : "cannot open", path);
    return library;
}

typedef struct search {
    ksi_library_fn *accept;
    void *user;
    const char *wheel; /* its name after "nvidia-", and its folder in CUDA 12 */
    char file[64];
    bool found_any;
} search;

static bool offer(search *s, void *library)
{
    s->found_any |= library != NULL;
    return library && s->accept(library, s->user);
}

/* NVIDIA's wheels, if this library is itself installed as part of a Python package. */
static bool search_wheels(search *s)
{
    static const char marker[] = "-packages/"; /* site-packages or dist-packages */
    Dl_info self;
    const char *end =
        dladdr(marker, &self) && self.dli_fname ? strstr(self.dli_fname, marker) : NULL;
    if (!end)
        return false;
    int length = (int)(end - self.dli_fname + strlen(marker));
    return offer(s, open_path("%.*snvidia/cu13/lib/%s", length, self.dli_fname, s->file)) ||
           offer(s, open_path("%.*snvidia/%s/lib/%s", length, self.dli_fname, s->wheel, s->file));
}

static bool search_everywhere(search *s)
{
    static const char *const folders[] = {"lib64", "lib", "extras/CUPTI/lib64"};
    if (search_wheels(s) || offer(s, open_path("%s", s->file)))
        return true;
    for (size_t i = 0; i < TOOLKIT_COUNT; i++)
        for (size_t j = 0; toolkit(i) && j < KSI_COUNT(folders); j++)
            if (offer(s, open_path("%s/%s/%s", toolkit(i), folders[j], s->file)))
                return true;
    return false;
}

ks_status ksi_library_search(const char *name, ksi_library_fn *accept, void *user)
{
    enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13 };
    int newest = ksi_driver_version() / 1000 == OLDEST_MAJOR ? OLDEST_MAJOR : NEWEST_MAJOR;
    const char *only = secure_getenv("KS_CUDA_LIBRARY_DIR");
    if (only && !*only)
        only = NULL;

    char wheel[32] = "cublas";
    if (strcmp(name, "cublasLt") != 0)
        snprintf(wheel, sizeof wheel, "cuda_%s", name);
    search s = {accept, user, .wheel = wheel};
    for (int major = newest; major >= OLDEST_MAJOR; major--) {
        snprintf(s.file, sizeof s.file, "lib%s.so.%d", name, major);
        if (only ? offer(&s, open_path("%s/%s", only, s.file)) : search_everywhere(&s))
            break;
    }
    if (s.found_any)
        return KS_OK;
    if (only)
        return ksi_fail(KS_ERROR_UNAVAILABLE,
                        "there is no lib%s.so.%d in %s, which KS_CUDA_LIBRARY_DIR names", name,
                        newest, only);
    for (char *underscore; (underscore = strchr(wheel, '_'));)
        *underscore = '-';
    return ksi_fail(KS_ERROR_UNAVAILABLE,
                    "lib%s.so.%d was not found: install the CUDA %d toolkit or NVIDIA's wheel "
                    "nvidia-%s%s, or set KS_CUDA_LIBRARY_DIR to its folder",
                    name, newest, newest, wheel, newest == OLDEST_MAJOR ? "-cu12" : "");
}

static bool take_first(void *library, void *first)
{
    *(void **)first = library;
    return true;
}

ks_status ksi_library_open(const char *name, void **library)
{
    *library = NULL;
    return ksi_library_search(name, take_first, library);
}

void ksi_library_open_companion(void *library, const char *file)
{
    char folder[PATH_MAX];
    if (dlinfo(library, RTLD_DI_ORIGIN, folder) == 0)
        open_path("%s/%s", folder, file);
}

ks_status ksi_library_symbol(void *library, const char *name, void *function)
{
    void **address = function;
    *address = dlsym(library, name);
    return *address ? KS_OK
                    : ksi_fail(KS_ERROR_UNAVAILABLE, "the installed library is too old to have %s",
                               name);
}

static void add_include_option(ksi_text *options, const char *parent, const char *child)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s", parent, child) < PATH_MAX &&
        access(folder, X_OK) == 0)
        ksi_text_printf(options, "-I%s\n", folder);
}

void ksi_add_include_options(void *library, ksi_text *options)
{
    static const char *const beside[] = {
        "../include",
        "../include/cccl", /* a toolkit, or the wheels of CUDA 13 */
        "../../cuda_runtime/include",
        "../../cuda_nvcc/include",
        "../../cuda_cccl/include",
    };
    char origin[PATH_MAX];
    if (dlinfo(library, RTLD_DI_ORIGIN, origin) == 0)
        for (size_t i = 0; i < KSI_COUNT(beside); i++)
            add_include_option(options, origin, beside[i]);

    /* The wheels that PyTorch installs lack CUB, libcu++ and what <mma.h> includes. */
    for (size_t i = 0; i < TOOLKIT_COUNT; i++) {
        if (toolkit(i)) {
            add_include_option(options, toolkit(i), "include");
            add_include_option(options, toolkit(i), "include/cccl");
        }
    }
}
