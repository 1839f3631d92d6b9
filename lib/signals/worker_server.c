/* The worker's side: a source of measurements, served over a socket. */
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "signals/worker_callbacks.h"

typedef struct server {
    ksi_host_link link;
    ks_family *family;
    ks_device *device;
    json_t *opening; /* holds the options' strings */
    ksi_source *source;

    /* Of the request in hand. */
    ks_trial **trials;
    size_t count;
} server;

static void forward_log(void *user, ks_log_level level, const char *message)
{
    server *self = user;
    pthread_mutex_lock(&self->link.sending);
    ksi_send(self->link.socket, KSI_MESSAGE_LOG, level, message, strlen(message));
    pthread_mutex_unlock(&self->link.sending);
}

/* Takes over `json`. */
static ks_status tell(server *self, ksi_message_kind kind, size_t number, json_t *json)
{
    pthread_mutex_lock(&self->link.sending);
    ks_status status = ksi_send_json(self->link.socket, kind, (int32_t)number, json);
    pthread_mutex_unlock(&self->link.sending);
    return status;
}

static ks_status tell_failure(server *self, ks_status failure)
{
    pthread_mutex_lock(&self->link.sending);
    ks_status status = ksi_send_failure(self->link.socket, failure);
    pthread_mutex_unlock(&self->link.sending);
    return status;
}

/* Gives the message's kind and number in `head`, and its JSON. */
static ks_status hear(server *self, ksi_message *head, json_t **json)
{
    *json = NULL;
    KSI_TRY(ksi_receive(self->link.socket, INFINITY, NULL, head));
    ks_status status = ksi_message_json(head, json);
    free(head->bytes);
    head->bytes = NULL;
    return status;
}

static ks_status let_host_observe(server *self, ksi_message_kind kind, ks_trial *trial)
{
    size_t index = 0;
    while (self->trials[index] != trial)
        index++;
    KSI_TRY(tell(self, kind, index, ksi_trials_to_json(&trial, 1)));
    ksi_message head;
    json_t *json;
    KSI_TRY(hear(self, &head, &json));
    ks_status status = ksi_trials_update(&trial, 1, json);
    json_decref(json);
    return status;
}

static ks_status before_timing(void *user, ks_trial *trial)
{
    return let_host_observe(user, KSI_MESSAGE_BEFORE, trial);
}

static ks_status after_timing(void *user, ks_trial *trial)
{
    return let_host_observe(user, KSI_MESSAGE_AFTER, trial);
}

static ks_status receive_blobs(server *self, json_t *description, int32_t count)
{
    if (json_object_set_new(description, "blobs", json_array()) != 0)
        return ksi_out_of_memory();
    for (int32_t i = 0; i < count; i++) {
        ksi_message message;
        KSI_TRY(ksi_receive(self->link.socket, INFINITY, NULL, &message));
        json_t *blob = json_stringn_nocheck(message.bytes, message.size);
        free(message.bytes);
        if (json_array_append_new(json_object_get(description, "blobs"), blob) != 0)
            return ksi_out_of_memory();
    }
    return KS_OK;
}

static ks_status open_family(server *self, int32_t blob_count)
{
    json_t *description = json_object_get(self->opening, "description");
    if (description) {
        KSI_TRY(receive_blobs(self, description, blob_count));
        const json_t *callbacks = json_object_get(self->opening, "callbacks");
        return ks_family_create(
            &(ks_description){description, ksi_forward_callbacks(&self->link, callbacks)},
            &self->family);
    }
    KSI_TRY(ks_family_builtin(ksi_json_string_at(self->opening, "builtin"), &self->family));
    if (self->family->source_hash != ksi_json_hash_at(self->opening, "source_hash"))
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "the worker has another %s kernel than the host: use the kselect that came "
                        "with the library",
                        self->family->name);
    return KS_OK;
}

static ks_status open_source(server *self, ksi_source_create_fn *create)
{
    ksi_message head;
    KSI_TRY(hear(self, &head, &self->opening));
    KSI_TRY(open_family(self, head.number));
    const json_t *opening = self->opening;
    int32_t ordinal = (int32_t)json_integer_value(json_object_get(opening, "ordinal"));
    const char *gpu = ksi_json_string_at(opening, "gpu");
    KSI_TRY(ordinal >= 0 ? ks_device_open(ordinal, &self->device)
                         : ks_device_from_name(gpu, &self->device));
    self->device->info.allows_cublaslt = json_is_true(json_object_get(opening, "cublaslt"));

    const ks_collector_options options = {
        KS_COLLECTOR_OPTIONS_INIT,
        .samples = json_integer_value(json_object_get(opening, "samples")),
        .compile_threads = json_integer_value(json_object_get(opening, "compile_threads")),
        .cache_dir = ksi_json_string_at(opening, "cache_dir"),
        .read_only_cache_dir = ksi_json_string_at(opening, "read_only_cache_dir"),
        .cache_limit_bytes = json_integer_value(json_object_get(opening, "cache_limit_bytes")),
        .counters = ksi_json_string_at(opening, "counters"),
        .warm_cache = json_is_true(json_object_get(opening, "warm_cache")),
        .timing = ksi_json_string_at(opening, "timing"),
        .energy = json_is_true(json_object_get(opening, "energy")),
    };
    KSI_TRY(create(self->family, self->device, &options, &self->source));
    const ksi_method *method = &self->source->method;
    return tell(self, KSI_MESSAGE_DONE, 0,
                json_pack("{ss si si si}", "method", method->name, "driver", method->driver_version,
                          "nvrtc", method->nvrtc_version, "batch", (int)self->source->batch));
}

static ks_status compile(server *self, const json_t *request, size_t *done, int64_t *compiles)
{
    double seconds = ksi_json_number_at(request, "seconds");
    const json_t *most = json_object_get(request, "most");
    const ksi_compile_limits limits = {
        .deadline = isnan(seconds) ? INFINITY : ksi_now() + seconds,
        .most = most ? json_integer_value(most) : INT64_MAX,
        .on_idle_threads = json_is_true(json_object_get(request, "on_idle_threads"))};
    return self->source->ops->compile(self->source, self->trials, self->count, &limits, done,
                                      compiles);
}

/* Compiles and works out the reference first, so that the time limit covers only the candidate. */
static ks_status measure(server *self, const ksi_message *head, const json_t *request)
{
    ksi_source *source = self->source;
    if (source->ops->prepare)
        KSI_TRY(source->ops->prepare(source, self->trials, self->count));
    KSI_TRY(tell(self, KSI_MESSAGE_STARTED, 0, json_object()));

    const ksi_watch observers = {before_timing, after_timing, self};
    const ksi_watch *watch = head->number ? &observers : NULL;
    double give_up_us = fmin(ksi_json_number_at(request, "give_up_us"), INFINITY);
    if (head->kind == KSI_MESSAGE_BENCHMARK)
        return source->ops->benchmark(source, self->trials[0], give_up_us, watch);
    if (head->kind == KSI_MESSAGE_RACE)
        return source->ops->race(source, self->trials, self->count, watch);
    if (!source->ops->profile)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "this worker has no counters");
    return source->ops->profile(source, self->trials, self->count);
}

static ks_status fulfil(server *self, const ksi_message *head, const json_t *request)
{
    if (head->kind == KSI_MESSAGE_RELEASE_COUNTERS) {
        if (self->source->ops->release_counters)
            self->source->ops->release_counters(self->source);
        return tell(self, KSI_MESSAGE_DONE, 0, json_object());
    }
    const json_t *list = json_object_get(request, "trials");
    if (json_array_size(list) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "a request needs trials");
    self->trials = calloc(json_array_size(list), sizeof(ks_trial *));
    if (!self->trials)
        return ksi_out_of_memory();
    for (; self->count < json_array_size(list); self->count++)
        KSI_TRY(ksi_trial_from_message(self->family, json_array_get(list, self->count),
                                       &self->trials[self->count]));

    size_t done = 0;
    int64_t compiles = 0;
    KSI_TRY(head->kind == KSI_MESSAGE_COMPILE ? compile(self, request, &done, &compiles)
                                              : measure(self, head, request));
    json_t *answer = ksi_trials_to_json(self->trials, self->count);
    ksi_json_put(&answer, "done", json_integer((json_int_t)done));
    ksi_json_put(&answer, "compiles", json_integer(compiles));
    return tell(self, KSI_MESSAGE_DONE, 0, answer);
}

/* Ends well when the host hangs up. */
static ks_status serve(server *self)
{
    for (;;) {
        ksi_message head;
        json_t *request;
        ks_status status = hear(self, &head, &request);
        if (status != KS_OK)
            return status == KS_ERROR_IO ? KS_OK : status;
        status = fulfil(self, &head, request);
        json_decref(request);
        while (self->count > 0)
            ks_trial_release(self->trials[--self->count]);
        free(self->trials);
        self->trials = NULL;
        if (status != KS_OK)
            KSI_TRY(tell_failure(self, status));
    }
}

/* If the host dies while a kernel hangs, nobody else would free the GPU. */
static void *outlive_no_host(void *user)
{
    struct pollfd hang_up = {.fd = ((server *)user)->link.socket, .events = POLLRDHUP};
    while (poll(&hang_up, 1, -1) <= 0)
        continue;
    sleep(2);
    kill(getpid(), SIGKILL);
    return NULL;
}

ks_status ksi_worker_serve(int socket, ksi_source_create_fn *create)
{
    struct stat info;
    if (fstat(socket, &info) != 0 || !S_ISSOCK(info.st_mode))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "descriptor %d is no socket: a worker is started by the library", socket);
    server self = {.link = {.socket = socket, .sending = PTHREAD_MUTEX_INITIALIZER}};
    pthread_t guard;
    if (pthread_create(&guard, NULL, outlive_no_host, &self) != 0)
        return ksi_out_of_memory();
    ks_set_log(KS_LOG_DEBUG, forward_log, &self);

    ks_status status = open_source(&self, create);
    status = status == KS_OK ? serve(&self) : tell_failure(&self, status);

    if (self.source)
        self.source->ops->destroy(self.source);
    ks_set_log(KS_LOG_OFF, NULL, NULL);
    pthread_cancel(guard);
    pthread_join(guard, NULL);
    ks_device_release(self.device);
    ks_family_release(self.family);
    json_decref(self.opening);
    free(self.link.source);
    free(self.link.entry);
    return status;
}

ks_status ks_worker_serve(int descriptor)
{
    return ksi_worker_serve(descriptor, ksi_gpu_source_create);
}
