/* The process has one table of jobs and one pool of threads, so all its contexts and collectors
 * share binaries. A compiler is a set of claims on jobs; a job lives while it is claimed or
 * running. Threads end when the queue is empty, and nobody waits for one whose job has been
 * abandoned. */
#include "cuda/compiler.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/exit.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "cuda/binary.h"

enum { BUCKETS = 1024, STACK_BYTES = 64 << 20 /* NVRTC recurses as deep as the source nests */ };
static const double cancel_poll_seconds = 0.02;

typedef enum job_state { QUEUED, RUNNING, DONE } job_state;

typedef struct job {
    LIST_ENTRY(job) in_table;
    TAILQ_ENTRY(job) in_queue;
    uint64_t identity; /* of the build and of the directories that it is cached in */
    job_state state;
    size_t claims;
    atomic_bool abandoned;
    bool retired; /* its failure has been reported, and the next to ask tries again */

    ksi_build build; /* owns its strings, until the job is done */
    int32_t capability;
    ksi_disk_cache cache;

    ks_status status;
    char *failure;
    ksi_binary *binary;
    bool from_disk;
} job;

typedef struct claim {
    SLIST_ENTRY(claim) link;
    job *job;
    bool first; /* this compiler caused the work, and counts it */
} claim;

typedef SLIST_HEAD(claim_list, claim) claim_list;

struct ksi_compiler {
    ksi_disk_cache cache;
    int64_t threads;
    claim_list claims[BUCKETS];
};

/* `lock` guards all of this, every compiler's claims, and every job but a running one's results. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_done = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, job) table[BUCKETS];
static TAILQ_HEAD(, job) queue = TAILQ_HEAD_INITIALIZER(queue);
static int64_t thread_count;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* The pool stayed in the parent. What its running jobs hold may be half written, and is dropped. */
static void start_child(void)
{
    for (size_t i = 0; i < BUCKETS; i++) {
        job *work;
        LIST_FOREACH(work, &table[i], in_table)
        if (work->state == RUNNING)
            *work = (job){.in_table = work->in_table,
                          .identity = work->identity,
                          .state = DONE,
                          .claims = work->claims,
                          .retired = true,
                          .status = KS_ERROR_CANCELLED};
    }
    thread_count = 0;
    pthread_cond_init(&job_done, NULL);
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, start_child);
}

uint64_t ksi_build_key(const ksi_build *build, int32_t capability)
{
    uint64_t target = 2 * (uint64_t)capability + build->architecture_specific;
    uint64_t hash = ksi_mix(build->source_hash ^ ksi_mix(target));
    if (build->source_hash == 0)
        hash = ksi_hash_string(hash, build->source);
    for (size_t i = 0; i < KSI_MAX_STEPS; i++)
        hash = ksi_hash_optional(hash, build->entries[i]);
    return ksi_mix(ksi_hash_optional(hash, build->options.data));
}

static void free_build(ksi_build *build)
{
    free((char *)build->name);
    free((char *)build->source);
    free(build->options.data);
    for (size_t i = 0; i < KSI_MAX_STEPS; i++)
        free((char *)build->entries[i]);
    *build = (ksi_build){0};
}

static void free_job(job *work)
{
    free_build(&work->build);
    ksi_disk_cache_free(&work->cache);
    free(work->failure);
    free(work->binary);
    free(work);
}

static ks_status fill_job(job *work, const ksi_disk_cache *cache, const ksi_build *build)
{
    ksi_build *copy = &work->build;
    copy->source_hash = build->source_hash;
    copy->fallback_option = build->fallback_option;
    copy->headers = build->headers;
    copy->header_set = build->header_set;
    copy->architecture_specific = build->architecture_specific;
    KSI_TRY(ksi_copy_string(build->name ? build->name : "kernel.cu", (char **)&copy->name));
    KSI_TRY(ksi_copy_string(build->source, (char **)&copy->source));
    KSI_TRY(ksi_copy_string(build->options.data, &copy->options.data));
    for (size_t i = 0; i < KSI_MAX_STEPS; i++)
        KSI_TRY(ksi_copy_string(build->entries[i], (char **)&copy->entries[i]));

    work->cache.limit_bytes = cache->limit_bytes;
    KSI_TRY(ksi_copy_string(cache->directory, &work->cache.directory));
    return ksi_copy_string(cache->read_only_directory, &work->cache.read_only_directory);
}

static ks_status fetch_or_compile(job *work)
{
    uint64_t key = ksi_build_key(&work->build, work->capability);
    work->binary = ksi_disk_cache_find(&work->cache, key, work->capability);
    work->from_disk = work->binary != NULL;
    if (work->from_disk)
        return KS_OK;
    KSI_TRY(ksi_nvrtc_compile(&work->build, work->capability, &work->abandoned, &work->binary));
    if (!work->abandoned)
        ksi_disk_cache_add(&work->cache, key, work->binary);
    return KS_OK;
}

static void run_job(job *work)
{
    work->status = ksi_delay_exit(); /* also so that no half-written file is left in the cache */
    if (work->status == KS_OK) {
        work->status = fetch_or_compile(work);
        ksi_allow_exit();
    }
    if (work->status != KS_OK)
        ksi_copy_string(ks_last_error(), &work->failure);
    free_build(&work->build);
}

static void *serve_queue(void *unused)
{
    take_lock();
    for (job *work; (work = TAILQ_FIRST(&queue));) {
        TAILQ_REMOVE(&queue, work, in_queue);
        work->state = RUNNING;
        drop_lock();
        run_job(work);
        take_lock();
        work->state = DONE;
        pthread_cond_broadcast(&job_done);
        if (work->abandoned) { /* which took this thread out of the count */
            free_job(work);
            drop_lock();
            return unused;
        }
    }
    thread_count--;
    drop_lock();
    return unused;
}

static void add_thread(void)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);

    pthread_t thread;
    thread_count += ksi_thread_start(&thread, &attributes, serve_queue, NULL);
    pthread_attr_destroy(&attributes);
}

static ks_status staff_queue(int64_t threads)
{
    if (thread_count < threads)
        add_thread();
    return thread_count > 0 ? KS_OK
                            : ksi_fail(KS_ERROR_MEMORY, "cannot start a thread to compile on");
}

static ks_status queue_job(const ksi_compiler *compiler, const ksi_build *build, int32_t capability,
                           uint64_t identity, job **queued)
{
    job *work = calloc(1, sizeof *work);
    if (!work)
        return ksi_out_of_memory();
    work->identity = identity;
    work->capability = capability;
    ks_status status = fill_job(work, &compiler->cache, build);
    if (status == KS_OK)
        status = staff_queue(compiler->threads);
    if (status != KS_OK) {
        free_job(work);
        return status;
    }
    LIST_INSERT_HEAD(&table[identity % BUCKETS], work, in_table);
    TAILQ_INSERT_TAIL(&queue, work, in_queue);
    *queued = work;
    return KS_OK;
}

/* An error in the source is permanent, but a lack of memory or of NVRTC may be temporary. */
static bool is_transient_failure(const job *work)
{
    return work->state == DONE && work->status != KS_OK && work->status != KS_ERROR_COMPILE;
}

static void release_job(job *work)
{
    if (--work->claims > 0)
        return;
    LIST_REMOVE(work, in_table);
    if (work->state == QUEUED)
        TAILQ_REMOVE(&queue, work, in_queue);
    if (work->state == RUNNING) {
        work->abandoned = true;
        thread_count--;
    } else {
        free_job(work);
    }
}

static void drop_claim(claim_list *claims, claim *held)
{
    SLIST_REMOVE(claims, held, claim, link);
    release_job(held->job);
    free(held);
}

static ks_status claim_job(ksi_compiler *compiler, const ksi_build *build, int32_t capability,
                           job **claimed)
{
    if (build->options.failed)
        return ksi_out_of_memory();
    uint64_t identity =
        ksi_hash_optional(ksi_build_key(build, capability), compiler->cache.directory);
    identity = ksi_hash_optional(identity, compiler->cache.read_only_directory);

    claim_list *claims = &compiler->claims[identity % BUCKETS];
    claim *held;
    SLIST_FOREACH(held, claims, link)
    if (held->job->identity == identity)
        break;
    if (held && !held->job->retired) {
        *claimed = held->job;
        return KS_OK;
    }
    if (held) /* or a host with no NVRTC would gather a failed job for each size that it meets */
        drop_claim(claims, held);

    job *work;
    LIST_FOREACH(work, &table[identity % BUCKETS], in_table)
    if (work->identity == identity && !work->retired)
        break;
    held = calloc(1, sizeof *held);
    if (!held)
        return ksi_out_of_memory();
    held->first = !work;
    ks_status status = work ? KS_OK : queue_job(compiler, build, capability, identity, &work);
    if (status != KS_OK) {
        free(held);
        return status;
    }
    work->claims++;
    *claimed = held->job = work;
    SLIST_INSERT_HEAD(claims, held, link);
    return KS_OK;
}

static void await_any_job(double until)
{
    struct timespec limit = {(time_t)until, (long)(1e9 * (until - floor(until)))};
    pthread_cond_clockwait(&job_done, &lock, CLOCK_MONOTONIC, &limit);
}

static ks_status wait_for(job *work, int64_t threads, double deadline, const atomic_bool *cancelled)
{
    if (work->state == QUEUED && ksi_now() < deadline) { /* ahead of those that nobody waits for */
        TAILQ_REMOVE(&queue, work, in_queue);
        TAILQ_INSERT_HEAD(&queue, work, in_queue);
        KSI_TRY(staff_queue(threads));
    }
    while (work->state != DONE) {
        double now = ksi_now();
        if (now >= deadline || (cancelled && *cancelled))
            return ksi_fail(KS_ERROR_NOT_READY, "the kernel is still being compiled");
        await_any_job(fmin(deadline, now + (cancelled ? cancel_poll_seconds : 60)));
    }
    work->retired = is_transient_failure(work);
    if (work->status != KS_OK)
        return ksi_fail(work->status, "%s", work->failure ? work->failure : "out of memory");
    return KS_OK;
}

ks_status ksi_compiler_start(ksi_compiler *compiler, const ksi_build *build, int32_t capability)
{
    job *work;
    take_lock();
    ks_status status = claim_job(compiler, build, capability, &work);
    drop_lock();
    return status;
}

ks_status ksi_compiler_get(ksi_compiler *compiler, const ksi_build *build, int32_t capability,
                           double deadline, const atomic_bool *cancelled, const ksi_binary **binary)
{
    job *work;
    take_lock();
    ks_status status = claim_job(compiler, build, capability, &work);
    *binary = NULL;
    if (status == KS_OK) {
        work->claims++; /* another thread may drop the compiler's own while this one waits */
        status = wait_for(work, compiler->threads, deadline, cancelled);
        *binary = status == KS_OK ? work->binary : NULL;
        release_job(work);
    }
    drop_lock();
    return status;
}

int64_t ksi_compiler_unfinished(const ksi_compiler *compiler)
{
    int64_t count = 0;
    take_lock();
    for (size_t i = 0; i < BUCKETS; i++)
        for (const claim *held = SLIST_FIRST(&compiler->claims[i]); held;
             held = SLIST_NEXT(held, link))
            count += held->job->state != DONE;
    drop_lock();
    return count;
}

void ksi_compiler_counts(const ksi_compiler *compiler, int64_t *compiles, int64_t *disk_hits)
{
    *compiles = *disk_hits = 0;
    take_lock();
    for (size_t i = 0; i < BUCKETS; i++) {
        const claim *held;
        SLIST_FOREACH(held, &compiler->claims[i], link)
        if (held->first && held->job->state == DONE && !is_transient_failure(held->job))
            ++*(held->job->from_disk ? disk_hits : compiles);
    }
    drop_lock();
}

ks_status ksi_compiler_create(const ksi_compiler_options *options, ksi_compiler **compiler)
{
    static const ksi_compiler_options defaults;
    if (!options)
        options = &defaults;
    *compiler = calloc(1, sizeof **compiler);
    if (!*compiler)
        return ksi_out_of_memory();
    (*compiler)->threads = options->threads > 0 ? options->threads : ksi_core_count();
    ks_status status = ksi_disk_cache_init(&(*compiler)->cache, options);
    if (status != KS_OK) {
        ksi_compiler_destroy(*compiler);
        *compiler = NULL;
    }
    return status;
}

void ksi_compiler_destroy(ksi_compiler *compiler)
{
    if (!compiler)
        return;
    take_lock();
    for (size_t i = 0; i < BUCKETS; i++)
        while (!SLIST_EMPTY(&compiler->claims[i]))
            drop_claim(&compiler->claims[i], SLIST_FIRST(&compiler->claims[i]));
    if (!TAILQ_EMPTY(&queue)) /* others' jobs may have been waiting for an abandoned thread */
        staff_queue(compiler->threads);
    drop_lock();
    ksi_disk_cache_free(&compiler->cache);
    free(compiler);
}
