#include "runtime/background.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/threads.h"
#include "runtime/routes.h"

struct ksi_background {
    ksi_background_fn *work;
    ks_context *context;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread, is_working, is_closing;

    ksi_request *waiting;
    size_t count, capacity;

    ks_status failure; /* the latest, until a wait returns it */
    char *cause;
};

ksi_background *ksi_background_create(ksi_background_fn *work, ks_context *context)
{
    ksi_background *background = malloc(sizeof *background);
    if (background)
        *background = (ksi_background){work, context, PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER};
    return background;
}

/* Takes all that wait, and drops the lock while it works on them. */
static void serve_waiting(ksi_background *background)
{
    ksi_request *requests = background->waiting;
    size_t count = background->count;
    background->waiting = NULL;
    background->count = background->capacity = 0;
    background->is_working = true;
    pthread_mutex_unlock(&background->lock);

    ks_status status = background->work(background->context, requests, count);
    free(requests);

    pthread_mutex_lock(&background->lock);
    if (status != KS_OK && status != KS_ERROR_CANCELLED) {
        ksi_log(KS_LOG_WARNING, "in the background: %s", ks_last_error());
        background->failure = status;
        free(background->cause);
        ksi_copy_string(ks_last_error(), &background->cause);
    }
    background->is_working = false;
    pthread_cond_broadcast(&background->changed);
}

static void *serve(void *argument)
{
    ksi_background *background = argument;
    pthread_mutex_lock(&background->lock);
    while (!background->is_closing) {
        if (background->count > 0)
            serve_waiting(background);
        else
            pthread_cond_wait(&background->changed, &background->lock);
    }
    pthread_mutex_unlock(&background->lock);
    return NULL;
}

static ks_status add(ksi_background *background, const ksi_request *request)
{
    enum { RECENT = 64 }; /* duplicates come from retries, so they are near the end */
    for (size_t back = 1; back <= background->count && back <= RECENT; back++)
        if (memcmp(&background->waiting[background->count - back], request, sizeof *request) == 0)
            return KS_OK;
    if (background->count == KSI_MAX_ROUTES)
        return ksi_fail(KS_ERROR_NOT_READY, "%d other problems are waiting for their kernels",
                        KSI_MAX_ROUTES);
    if (!background->has_thread && !ksi_thread_start(&background->thread, NULL, serve, background))
        return ksi_fail(KS_ERROR_MEMORY, "cannot start a thread to load on");
    background->has_thread = true;
    KSI_TRY(KSI_RESERVE(background->waiting, background->capacity, background->count + 1));
    background->waiting[background->count++] = *request;
    pthread_cond_broadcast(&background->changed);
    return KS_OK;
}

ks_status ksi_background_add(ksi_background *background, const ksi_request *request)
{
    pthread_mutex_lock(&background->lock);
    ks_status status = add(background, request);
    pthread_mutex_unlock(&background->lock);
    return status;
}

ks_status ksi_background_wait(ksi_background *background)
{
    pthread_mutex_lock(&background->lock);
    while (background->count > 0 || background->is_working)
        pthread_cond_wait(&background->changed, &background->lock);
    ks_status status = background->failure;
    if (status != KS_OK)
        ksi_set_message("%s", background->cause ? background->cause : "out of memory");
    background->failure = KS_OK;
    pthread_mutex_unlock(&background->lock);
    return status;
}

void ksi_background_destroy(ksi_background *background)
{
    if (!background)
        return;
    pthread_mutex_lock(&background->lock);
    background->is_closing = true;
    pthread_cond_broadcast(&background->changed);
    pthread_mutex_unlock(&background->lock);
    if (background->has_thread)
        pthread_join(background->thread, NULL);
    free(background->waiting);
    free(background->cause);
    free(background);
}
