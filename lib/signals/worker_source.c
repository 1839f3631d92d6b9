/* Measures in a worker process, which is replaced whenever a candidate takes it down. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "signals/worker_callbacks.h"
#include "signals/worker_process.h"

enum {
    OPEN_SECONDS = 120, /* to load CUDA and make a context, on a busy machine */
    PREPARE_SECONDS =
        120,              /* to compile a candidate and work out the reference, besides the limit */
    PROFILE_SECONDS = 60, /* to set the profiler up and replay, besides the limit */
    ENERGY_SECONDS = 3,   /* for the loop that reads energy, besides the limit */
    GRACE_SECONDS = 2,    /* for a worker to report after a deadline that it keeps itself */
};

typedef struct worker_source {
    ksi_source source;
    const ks_family *family;
    char *program;
    ksi_process process;
    json_t *opening, *blobs;
    json_t *greeting;    /* the first worker's answer, which holds the method's name */
    json_t *last_batch;  /* the latest trials to be compiled */
    bool compiles_ahead; /* the worker was left compiling in the background */
    double limit_seconds, benchmark_seconds; /* as asked for, and with allowances */
} worker_source;

/* One request and what came of it. */
typedef struct exchange {
    ks_trial *const *trials;
    size_t count;
    const ksi_watch *watch;
    const atomic_bool *cancelled;
    double deadline;
    double seconds_once_started;

    bool started;
    bool crashed; /* the worker died with no word */
    ks_outcome
        casualty; /* FAULTED or TIMED_OUT if the worker was lost, with the cause as message */
    json_t *answer;
} exchange;

/* Observers run here in the host, while the worker waits and its clock stands still. */
static ks_status observe(worker_source *self, exchange *x, const ksi_message *message)
{
    if (!x->watch || (size_t)message->number >= x->count)
        return ksi_fail(KS_ERROR_FORMAT, "the worker asked to observe what was not requested");
    double paused = ksi_now();
    ks_trial *const *trial = &x->trials[message->number];
    json_t *json;
    KSI_TRY(ksi_message_json(message, &json));
    ks_status status = ksi_trials_update(trial, 1, json);
    json_decref(json);
    KSI_TRY(status);
    KSI_TRY((message->kind == KSI_MESSAGE_BEFORE ? x->watch->before
                                                 : x->watch->after)(x->watch->user, *trial));
    x->deadline += ksi_now() - paused;

    /* If the worker is gone, the next receive says so. */
    status = ksi_send_json(self->process.socket, KSI_MESSAGE_DONE, 0, ksi_trials_to_json(trial, 1));
    return status == KS_ERROR_IO ? KS_OK : status;
}

/* The family's callbacks run in the host too, and do not count against the time limit. */
static ks_status call_back(worker_source *self, exchange *x, const ksi_message *message)
{
    double paused = ksi_now();
    ks_status status = ksi_answer_callback(self->process.socket, self->family, message);
    x->deadline += ksi_now() - paused;
    return status == KS_ERROR_IO ? KS_OK : status;
}

static ks_status handle(worker_source *self, exchange *x, const ksi_message *message)
{
    switch (message->kind) {
    case KSI_MESSAGE_LOG:
        ksi_log((ks_log_level)ksi_min(ksi_max(message->number, KS_LOG_WARNING), KS_LOG_DEBUG), "%s",
                message->bytes);
        return KS_OK;
    case KSI_MESSAGE_STARTED:
        x->started = true;
        x->deadline = ksi_now() + x->seconds_once_started;
        return KS_OK;
    case KSI_MESSAGE_BEFORE:
    case KSI_MESSAGE_AFTER:
        return observe(self, x, message);
    case KSI_MESSAGE_VERIFY:
    case KSI_MESSAGE_GENERATE:
        return call_back(self, x, message);
    default:
        return ksi_message_json(message, &x->answer);
    }
}

/* Losing the worker does not fail this call: it is noted in `casualty`. */
static ks_status await_answer(worker_source *self, exchange *x)
{
    while (!x->answer) {
        ksi_message message;
        ks_status status = ksi_receive(self->process.socket, x->deadline, x->cancelled, &message);
        if (status != KS_OK) {
            ksi_process_end(&self->process);
            if (status == KS_ERROR_IO)
                ksi_set_message("the worker process %s", self->process.fate);
            else if (status != KS_ERROR_NOT_READY)
                return status;
            x->crashed = status == KS_ERROR_IO;
            x->casualty = x->crashed ? KS_OUTCOME_FAULTED : KS_OUTCOME_TIMED_OUT;
            return KS_OK;
        }
        status = handle(self, x, &message);
        free(message.bytes);

        /* Only a worker that reported a failure of its own is known to be ready for more. */
        bool faulted = message.kind == KSI_MESSAGE_FAILED && status == KS_ERROR_DEVICE_LOST;
        if (faulted || (status != KS_OK && message.kind != KSI_MESSAGE_FAILED))
            ksi_process_end(&self->process);
        x->casualty = faulted ? KS_OUTCOME_FAULTED : KS_OUTCOME_OK;
        if (status != KS_OK)
            return faulted ? KS_OK : status;
    }
    return KS_OK;
}

/* Takes over `request`. A worker that is gone shows in its answer. */
static ks_status send_request(worker_source *self, ksi_message_kind kind, int32_t number,
                              json_t *request)
{
    ks_status status = ksi_send_json(self->process.socket, kind, number, request);
    return status == KS_ERROR_IO ? KS_OK : status;
}

static ks_status open_worker(worker_source *self)
{
    size_t blob_count = json_array_size(self->blobs);
    KSI_TRY(send_request(self, KSI_MESSAGE_OPEN, (int32_t)blob_count, json_incref(self->opening)));
    for (size_t i = 0; i < blob_count; i++) {
        const json_t *blob = json_array_get(self->blobs, i);
        ksi_send(self->process.socket, KSI_MESSAGE_BLOB, 0, json_string_value(blob),
                 json_string_length(blob));
    }
    exchange x = {.deadline = ksi_now() + OPEN_SECONDS};
    KSI_TRY(await_answer(self, &x));
    if (x.casualty != KS_OUTCOME_OK)
        return ksi_fail_in(KS_ERROR_UNAVAILABLE, "%s does not serve as a worker", self->program);
    if (self->greeting)
        json_decref(x.answer);
    else
        self->greeting = x.answer;
    return KS_OK;
}

static ks_status ensure_worker(worker_source *self)
{
    if (ksi_process_is_running(&self->process))
        return KS_OK;
    ksi_process_end(&self->process);
    self->compiles_ahead = false;
    KSI_TRY(ksi_process_start(&self->process, self->program));
    ksi_log(KS_LOG_INFO, "started %s as worker %d", self->program, (int)self->process.id);
    ks_status status = open_worker(self);
    if (status != KS_OK)
        ksi_process_end(&self->process);
    return status;
}

/* Takes over `request`, and gives the trials what the worker found. */
static ks_status ask(worker_source *self, ksi_message_kind kind, json_t *request, exchange *x)
{
    KSI_TRY(send_request(self, kind, x->watch != NULL, request));
    KSI_TRY(await_answer(self, x));
    if (!x->answer)
        return KS_OK;
    ks_status status = ksi_trials_update(x->trials, x->count, x->answer);
    for (size_t i = 0; i < x->count; i++)
        if (x->trials[i]->outcome == KS_OUTCOME_FAULTED)
            ksi_process_end(&self->process); /* after a fault, a process cannot use the GPU again */
    return status;
}

/* A new worker gets the batch under way back at once: from the disk cache, or else by compiling it
 * in parallel rather than a candidate at a time. */
static ks_status ensure_warm_worker(worker_source *self)
{
    bool is_new = !ksi_process_is_running(&self->process);
    KSI_TRY(ensure_worker(self));
    if (!is_new || !self->last_batch)
        return KS_OK;
    exchange x = {.deadline = ksi_now() + PREPARE_SECONDS};
    ks_status status = ask(self, KSI_MESSAGE_COMPILE, json_incref(self->last_batch), &x);
    json_decref(x.answer);
    return status == KS_OK ? ensure_worker(self) : status;
}

static void remember_batch(worker_source *self, ks_trial *const *trials, size_t count)
{
    json_decref(self->last_batch);
    self->last_batch = count > 0 ? ksi_trials_to_json(trials, count) : NULL;
}

/* A compile in the background may be what crashed the worker. A new worker has none. */
static bool may_be_innocent(const worker_source *self, const exchange *x)
{
    return x->crashed && self->compiles_ahead;
}

static ks_status compile(ksi_source *source, ks_trial *const *trials, size_t count,
                         const ksi_compile_limits *limits, size_t *done, int64_t *compiles);

/* Finds the candidate that took the compiler down. */
static ks_status compile_apart(ksi_source *source, ks_trial *const *trials, size_t count,
                               const ksi_compile_limits *limits, size_t *done, int64_t *compiles)
{
    ksi_compile_limits left = *limits;
    for (size_t dealt_with = 1; *done < count && dealt_with == 1; *done += dealt_with) {
        int64_t before = *compiles;
        KSI_TRY(compile(source, trials + *done, 1, &left, &dealt_with, compiles));
        left.most -= *compiles - before;
    }
    return KS_OK;
}

static ks_status compile(ksi_source *source, ks_trial *const *trials, size_t count,
                         const ksi_compile_limits *limits, size_t *done, int64_t *compiles)
{
    worker_source *self = (worker_source *)source;
    *done = 0;
    KSI_TRY(ensure_worker(self));
    json_t *request = ksi_trials_to_json(trials, count);
    ksi_json_put(&request, "seconds", ksi_json_number(limits->deadline - ksi_now()));
    ksi_json_put(&request, "most", json_integer(limits->most));
    ksi_json_put(&request, "on_idle_threads", json_boolean(limits->on_idle_threads));
    exchange x = {trials, count, .cancelled = limits->cancelled,
                  .deadline = fmax(limits->deadline, ksi_now()) + GRACE_SECONDS};
    ks_status status = ask(self, KSI_MESSAGE_COMPILE, request, &x);
    *done = (size_t)json_integer_value(json_object_get(x.answer, "done"));
    *compiles += json_integer_value(json_object_get(x.answer, "compiles"));
    json_decref(x.answer);
    remember_batch(self, trials, *done);
    if (status == KS_OK && may_be_innocent(self, &x))
        return compile(source, trials, count, limits, done, compiles);
    self->compiles_ahead |= x.casualty == KS_OUTCOME_OK && count > 1 && *done < count;
    if (status != KS_OK || x.casualty != KS_OUTCOME_FAULTED)
        return status;
    if (count > 1)
        return compile_apart(source, trials, count, limits, done, compiles);
    *done = 1;
    ++*compiles;
    return ksi_trial_fail(trials[0], KS_OUTCOME_COMPILE_FAILED, ks_last_error());
}

/* Until the worker has STARTED, it has run nothing but the reference. */
static ks_status measure(worker_source *self, ksi_message_kind kind, double give_up_us, exchange *x)
{
    KSI_TRY(ensure_warm_worker(self));
    json_t *request = ksi_trials_to_json(x->trials, x->count);
    ksi_json_put(&request, "give_up_us", ksi_json_number(give_up_us));
    x->deadline = ksi_now() + PREPARE_SECONDS + self->limit_seconds;
    ks_status status = ask(self, kind, request, x);
    json_decref(x->answer);
    if (status == KS_OK && may_be_innocent(self, x)) {
        *x = (exchange){x->trials, x->count, x->watch,
                        .seconds_once_started = x->seconds_once_started};
        return measure(self, kind, give_up_us, x);
    }
    if (status == KS_OK && x->casualty != KS_OUTCOME_OK && !x->started)
        return ksi_fail_in(KS_ERROR_CUDA, "the reference of %s could not be worked out",
                           x->trials[0]->problem.family->name);
    if (x->casualty == KS_OUTCOME_TIMED_OUT)
        ksi_set_message("it ran past the time limit of %g s", self->limit_seconds);
    return status;
}

static ks_status benchmark(ksi_source *source, ks_trial *trial, double give_up_us,
                           const ksi_watch *watch)
{
    worker_source *self = (worker_source *)source;
    exchange x = {&trial, 1, watch, .seconds_once_started = self->benchmark_seconds};
    KSI_TRY(measure(self, KSI_MESSAGE_BENCHMARK, give_up_us, &x));
    return x.casualty == KS_OUTCOME_OK ? KS_OK : ksi_trial_fail(trial, x.casualty, ks_last_error());
}

/* Whether the race was run to its end. A fault spoils it for all, whoever is blamed. */
static ks_status try_race(worker_source *self, ks_trial *const *trials, size_t count,
                          const ksi_watch *watch, bool *finished)
{
    /* Each racer is benchmarked alone, and then timed again among the others. */
    exchange x = {trials, count, watch,
                  .seconds_once_started = 2 * (double)count * self->benchmark_seconds};
    KSI_TRY(measure(self, KSI_MESSAGE_RACE, INFINITY, &x));
    *finished = self->process.id != 0;
    return KS_OK;
}

/* Benchmarks each alone to find the culprits, and races the others. If even that race is lost,
 * they keep the times that they got alone. */
static ks_status race_survivors(worker_source *self, ks_trial *const *trials, size_t count,
                                const ksi_watch *watch, ks_trial **survivors)
{
    size_t survivor_count = 0;
    for (size_t i = 0; i < count; i++) {
        KSI_TRY(ksi_trial_fail(trials[i], KS_OUTCOME_OK, NULL));
        KSI_TRY(benchmark(&self->source, trials[i], INFINITY, watch));
        if (trials[i]->outcome == KS_OUTCOME_OK)
            survivors[survivor_count++] = trials[i];
    }
    bool finished;
    return survivor_count > 1 ? try_race(self, survivors, survivor_count, watch, &finished) : KS_OK;
}

static ks_status race(ksi_source *source, ks_trial *const *trials, size_t count,
                      const ksi_watch *watch)
{
    worker_source *self = (worker_source *)source;
    bool finished = true;
    if (count > 0)
        KSI_TRY(try_race(self, trials, count, watch, &finished));
    if (finished)
        return KS_OK;
    ks_trial **survivors = calloc(count, sizeof(ks_trial *));
    ks_status status =
        survivors ? race_survivors(self, trials, count, watch, survivors) : ksi_out_of_memory();
    free(survivors);
    return status;
}

static ks_status profile(ksi_source *source, ks_trial *const *trials, size_t count)
{
    worker_source *self = (worker_source *)source;
    exchange x = {trials, count,
                  .seconds_once_started = PROFILE_SECONDS + (double)count * self->limit_seconds};
    if (count > 0)
        KSI_TRY(measure(self, KSI_MESSAGE_PROFILE, INFINITY, &x));
    return x.casualty == KS_OUTCOME_OK ? KS_OK : ksi_fail_in(KS_ERROR_UNAVAILABLE, "profiling");
}

static void release_counters(ksi_source *source)
{
    worker_source *self = (worker_source *)source;
    if (ksi_process_is_running(&self->process)) {
        exchange x = {.deadline = ksi_now() + PROFILE_SECONDS};
        if (send_request(self, KSI_MESSAGE_RELEASE_COUNTERS, 0, json_object()) == KS_OK)
            await_answer(self, &x);
        json_decref(x.answer);
    }
}

static void destroy(ksi_source *source)
{
    worker_source *self = (worker_source *)source;
    ksi_process_end(&self->process);
    json_decref(self->opening);
    json_decref(self->blobs);
    json_decref(self->greeting);
    json_decref(self->last_batch);
    free(self->program);
    free(self);
}

static const ksi_source_ops ops = {.compile = compile,
                                   .benchmark = benchmark,
                                   .race = race,
                                   .profile = profile,
                                   .release_counters = release_counters,
                                   .destroy = destroy};

/* A built-in family is named. Of a user's, the blobs travel apart, since they are not text. */
static ks_status describe_family(worker_source *self, const ks_family *family)
{
    if (!family->ops->to_json) {
        ksi_json_put(&self->opening, "builtin", json_string(family->name));
        ksi_json_put(&self->opening, "source_hash", ksi_json_hash(family->source_hash));
        return KS_OK;
    }
    json_t *whole;
    KSI_TRY(family->ops->to_json(family, &whole));
    self->blobs = json_incref(json_object_get(whole, "blobs"));
    json_t *description = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (whole, key, value) {
        if (value != self->blobs && strcmp(key, "path") != 0)
            ksi_json_put(&description, key, json_incref(value));
    }
    json_decref(whole);
    ksi_json_put(&self->opening, "description", description);
    ksi_json_put(&self->opening, "callbacks", ksi_list_callbacks(family));
    return KS_OK;
}

static ks_status open_source(worker_source *self, const ks_family *family, const ks_device *device,
                             const ks_collector_options *options)
{
    self->opening =
        json_pack("{ss si sI sI ss? ss? sI ss? sb sb}", "gpu", device->name, "ordinal",
                  (int)device->info.ordinal, "samples", (json_int_t)options->samples,
                  "compile_threads", (json_int_t)options->compile_threads, "cache_dir",
                  options->cache_dir, "read_only_cache_dir", options->read_only_cache_dir,
                  "cache_limit_bytes", (json_int_t)options->cache_limit_bytes, "counters",
                  options->counters, "warm_cache", options->warm_cache, "energy", options->energy);
    ksi_json_put(&self->opening, "timing", json_string(options->timing));
    ksi_json_put(&self->opening, "cublaslt", json_boolean(device->info.allows_cublaslt));
    KSI_TRY(describe_family(self, family));
    KSI_TRY(ksi_process_find_program(options->worker, &self->program));
    KSI_TRY(ensure_worker(self));

    const json_t *greeting = self->greeting;
    self->source.batch = (size_t)json_integer_value(json_object_get(greeting, "batch"));
    self->source.method = (ksi_method){
        .name = ksi_json_string_at(greeting, "method"),
        .driver_version = (int32_t)json_integer_value(json_object_get(greeting, "driver")),
        .nvrtc_version = (int32_t)json_integer_value(json_object_get(greeting, "nvrtc")),
    };
    return KS_OK;
}

ks_status ksi_worker_source_create(const ks_family *family, const ks_device *device,
                                   const ks_collector_options *options, ksi_source **source)
{
    worker_source *self = malloc(sizeof *self);
    if (!self)
        return ksi_out_of_memory();
    *self = (worker_source){
        .source.ops = &ops,
        .family = family,
        .limit_seconds = options->time_limit_seconds,
        .benchmark_seconds = options->time_limit_seconds + (options->energy ? ENERGY_SECONDS : 0),
    };
    ks_status status = open_source(self, family, device, options);
    if (status == KS_OK)
        *source = &self->source;
    else
        destroy(&self->source);
    return status;
}
