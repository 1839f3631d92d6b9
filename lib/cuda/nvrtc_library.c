#include "cuda/nvrtc_library.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/exit.h"
#include "base/threads.h"
#include "cuda/libraries.h"

/* Earlier releases are apt to serialize wgmma, so the search goes on for one at least this new. */
enum { PREFERRED_VERSION = 12090 };

typedef struct choice {
    struct choice *next;
    int32_t capability;
    void *library;
    ksi_nvrtc nvrtc;
} choice;

static ksi_mutex choosing;
static choice *_Atomic choices;

static atomic_long threads_inside;
static bool was_forked_inside; /* so NVRTC's own locks may be held for ever */

static void start_child(void)
{
    was_forked_inside |= atomic_exchange(&threads_inside, 0) > 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_child);
}

static ks_status examine(void *library, int32_t capability, ksi_nvrtc *nvrtc)
{
#define RESOLVE(name) KSI_TRY(ksi_library_symbol(library, "nvrtc" #name, &nvrtc->name));
    KSI_NVRTC_FUNCTIONS(RESOLVE)
    ksi_library_symbol(library, "nvrtcSetFlowCallback", &nvrtc->SetFlowCallback);

    int major, minor, count, known[256];
    if (nvrtc->Version(&major, &minor) != NVRTC_SUCCESS ||
        nvrtc->GetNumSupportedArchs(&count) != NVRTC_SUCCESS || count > (int)KSI_COUNT(known) ||
        nvrtc->GetSupportedArchs(known) != NVRTC_SUCCESS)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "the installed library does not say what it is");
    nvrtc->version = 1000 * major + 10 * minor;
    for (int i = 0; i < count; i++)
        nvrtc->knows_gpu |= known[i] == capability;
    return KS_OK;
}

static bool is_better(const ksi_nvrtc *a, const ksi_nvrtc *b)
{
    return a->knows_gpu != b->knows_gpu ? a->knows_gpu : a->version > b->version;
}

static bool keep_if_best(void *library, void *user)
{
    choice *best = user;
    ksi_nvrtc found = {0};
    if (examine(library, best->capability, &found) == KS_OK && is_better(&found, &best->nvrtc)) {
        best->library = library;
        best->nvrtc = found;
    }
    return best->nvrtc.knows_gpu && best->nvrtc.version >= PREFERRED_VERSION;
}

static ks_status choose(choice *made)
{
    KSI_TRY(ksi_library_search("nvrtc", keep_if_best, made));
    if (!made->library)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "the installed libnvrtc lacks functions of CUDA 12");
    int major = made->nvrtc.version / 1000, minor = made->nvrtc.version % 1000 / 10;
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    ksi_library_open_companion(made->library, builtins);
    ksi_log(KS_LOG_INFO, "compiling for sm_%d with NVRTC %d.%d", made->capability, major, minor);
    ksi_text options = {0};
    ksi_add_include_options(made->library, &options);
    return ksi_text_finish(&options, &made->nvrtc.include_options);
}

static ks_status recall_or_choose(int32_t capability, const ksi_nvrtc **nvrtc)
{
    choice *known = choices;
    while (known && known->capability != capability)
        known = known->next;
    if (!known) {
        choice made = {choices, .capability = capability};
        KSI_TRY(choose(&made));
        if (!(known = malloc(sizeof *known))) {
            free(made.nvrtc.include_options);
            return ksi_out_of_memory();
        }
        *known = made;
        choices = known;
    }
    *nvrtc = &known->nvrtc;
    return KS_OK;
}

ks_status ksi_nvrtc_enter(int32_t capability, const ksi_nvrtc **nvrtc)
{
    if (was_forked_inside)
        return ksi_fail(KS_ERROR_UNAVAILABLE,
                        "this process was forked during a compile, so it cannot compile; fork "
                        "before compiling, or start the process with spawn or exec");
    KSI_TRY(ksi_delay_exit());
    threads_inside++;
    ksi_lock(&choosing);
    ks_status status = recall_or_choose(capability, nvrtc);
    ksi_unlock(&choosing);
    if (status == KS_OK)
        return KS_OK;
    ksi_nvrtc_leave();
    return ksi_fail_in(status, "compiling a kernel needs NVRTC");
}

bool ksi_nvrtc_is_worth_asking(int32_t version)
{
    return version < PREFERRED_VERSION || choices;
}

void ksi_nvrtc_leave(void)
{
    threads_inside--;
    ksi_allow_exit();
}

ks_status ksi_nvrtc_fail_unknown_gpu(const ksi_nvrtc *nvrtc, int32_t capability)
{
    enum { OLDEST_IN_CUDA_13 = 75 };
    return ksi_fail(KS_ERROR_UNAVAILABLE,
                    "no NVRTC that was found knows sm_%d; the newest is %d.%d. Install %s, or set "
                    "KS_CUDA_LIBRARY_DIR to the folder of one that does",
                    capability, nvrtc->version / 1000, nvrtc->version % 1000 / 10,
                    capability < OLDEST_IN_CUDA_13 ? "that of CUDA 12 (nvidia-cuda-nvrtc-cu12)"
                    : nvrtc->version < 13000
                        ? "a newer one (nvidia-cuda-nvrtc-cu12, or nvidia-cuda-nvrtc for CUDA 13)"
                        : "a newer one (nvidia-cuda-nvrtc)");
}
