/* A fixture keeps one pristine set of buffers, its image, on which nothing ever runs. The arena
 * holds copies of the image, and behind them the scratch buffers, which all sets share as a host's
 * launches share its workspace. Each buffer lies in a slot, between two guard bands. */
#include "signals/gpu_fixture.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "model/config.h"
#include "model/problem.h"

enum { GUARD_BYTES = 4096, SLOT_ALIGNMENT = 1024, MOST_SETS = 256, CACHES_TO_OVERFLOW = 4 };
static const int64_t most_buffer_bytes = INT64_C(1) << 48;

typedef struct slot {
    size_t start, end;  /* within a set, or within the scratch area */
    size_t data, bytes; /* `bytes` is 0 for a buffer that is not on the GPU */
    char *right;        /* the right answer on the GPU, or NULL */
    ks_dtype right_dtype;
    void *before, *after; /* host copies, for the verifying callback */
} slot;

struct ksi_fixture {
    ksi_harness *harness;
    ks_problem problem;
    ksi_test test;
    slot slots[KSI_MAX_ARGUMENTS];
    char *image;
    size_t set_bytes, set_count, scratch_bytes, right_bytes;
    bool spoilt;
};

static bool is_output(const ksi_buffer *buffer)
{
    return buffer->role == KSI_BUFFER_OUTPUT || buffer->role == KSI_BUFFER_INOUT;
}

/* A NaN in every floating-point type. For integers, something less likely than -1. */
static unsigned char poison_of(ks_dtype dtype)
{
    return ksi_dtype_is_real(dtype) ? 0xff : 0xa5;
}

static ks_status lay_out(ksi_fixture *fixture)
{
    int64_t rotating_bytes = 1;
    for (size_t i = 0; i < fixture->test.buffer_count; i++) {
        const ksi_buffer *buffer = &fixture->test.buffers[i];
        if (buffer->role == KSI_BUFFER_HOST || buffer->count == 0)
            continue;
        int64_t size = (int64_t)ksi_dtype_size(buffer->dtype);
        if (buffer->count < 0 || buffer->count > most_buffer_bytes / size)
            return ksi_fail(KS_ERROR_MEMORY, "no GPU has room for the %lld elements of %s",
                            (long long)buffer->count, buffer->name);

        bool scratch = buffer->role == KSI_BUFFER_SCRATCH;
        size_t *used = scratch ? &fixture->scratch_bytes : &fixture->set_bytes;
        slot *place = &fixture->slots[i];
        place->start = *used;
        place->data = place->start + GUARD_BYTES + (size_t)(buffer->offset * size);
        place->bytes = (size_t)(buffer->count * size);
        *used = place->end = (size_t)ksi_round_up(
            (int64_t)(place->data + place->bytes + GUARD_BYTES), SLOT_ALIGNMENT);
        rotating_bytes += scratch ? 0 : buffer->count * size;
    }
    const ksi_harness *harness = fixture->harness;
    int64_t sets =
        ksi_ceil_div(CACHES_TO_OVERFLOW * harness->device->info.l2_bytes, rotating_bytes);
    fixture->set_count = harness->warm_cache ? 1 : (size_t)ksi_max(1, ksi_min(sets, MOST_SETS));
    fixture->set_bytes = (size_t)ksi_max((int64_t)fixture->set_bytes, SLOT_ALIGNMENT);
    return KS_OK;
}

static char *address_of(const ksi_fixture *fixture, size_t buffer, size_t set)
{
    if (fixture->slots[buffer].bytes == 0)
        return NULL;
    if (fixture->test.buffers[buffer].role == KSI_BUFFER_SCRATCH)
        set = fixture->set_count;
    return fixture->harness->arena + set * fixture->set_bytes + fixture->slots[buffer].data;
}

static void list_addresses(const ksi_fixture *fixture, size_t set, void **addresses)
{
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        addresses[i] = address_of(fixture, i, set);
}

static ks_status run_job(const ksi_fixture *fixture, harness_job job, size_t index, char *data)
{
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    const slot *place = &fixture->slots[index];
    bool by_element = job == HARNESS_FILL || (job != HARNESS_GUARD && place->right);
    harness_task task = {
        .job = job,
        .dtype = (int)buffer->dtype,
        .other_dtype = (int)place->right_dtype,
        .data = data,
        .other = place->right,
        .count = by_element ? buffer->count : 0,
        .bytes = (int64_t)place->bytes,
        .mean = buffer->mean,
        .deviation = buffer->deviation,
        .seed = ksi_mix(index + 1),
        .guard_before = (int64_t)(place->data - place->start),
        .guard_after = (int64_t)(place->end - place->data - place->bytes),
        /* NaNs, to spoil what is computed from them; and each buffer's own, to show if copied. */
        .guard_pattern = (unsigned short)(0xfffe - index),
        .poison = poison_of(buffer->dtype),
        .absolute = buffer->absolute,
        .relative = buffer->relative,
        .verdict = fixture->harness->verdicts + index,
    };
    return ksi_harness_run(fixture->harness, &task);
}

static ks_status upload_generated(const ksi_fixture *fixture, size_t index, char *data)
{
    size_t bytes = fixture->slots[index].bytes;
    void *elements = malloc(bytes);
    if (!elements)
        return ksi_out_of_memory();
    fixture->test.buffers[index].generate(&fixture->problem, elements);
    ks_status status = ksi_memory_upload(fixture->harness->stream, data, elements, bytes);
    free(elements);
    return status;
}

static ks_status initialize(const ksi_fixture *fixture, size_t index, char *data)
{
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    ksi_stream *stream = fixture->harness->stream;
    size_t bytes = fixture->slots[index].bytes;
    KSI_TRY(run_job(fixture, HARNESS_GUARD, index, data));
    if (buffer->role == KSI_BUFFER_OUTPUT || buffer->role == KSI_BUFFER_SCRATCH)
        return ksi_memory_set(stream, data, poison_of(buffer->dtype), bytes);
    if (buffer->generate)
        return upload_generated(fixture, index, data);
    return buffer->data ? ksi_memory_upload(stream, data, buffer->data, bytes)
                        : run_job(fixture, HARNESS_FILL, index, data);
}

static ks_status make_image(ksi_fixture *fixture)
{
    KSI_TRY(ksi_harness_reserve(fixture->harness,
                                fixture->set_count * fixture->set_bytes + fixture->scratch_bytes));
    KSI_TRY(ksi_memory_allocate(fixture->set_bytes, &fixture->image));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->slots[i].bytes > 0 && fixture->test.buffers[i].role != KSI_BUFFER_SCRATCH)
            KSI_TRY(initialize(fixture, i, fixture->image + fixture->slots[i].data));
    return KS_OK;
}

ks_status ksi_fixture_refresh(const ksi_fixture *fixture)
{
    ksi_harness *harness = fixture->harness;
    KSI_TRY(ksi_harness_reserve(harness,
                                fixture->set_count * fixture->set_bytes + fixture->scratch_bytes));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->slots[i].bytes > 0 && fixture->test.buffers[i].role == KSI_BUFFER_SCRATCH)
            KSI_TRY(initialize(fixture, i, address_of(fixture, i, 0)));
    harness_task spread = {
        .job = HARNESS_SPREAD,
        .data = harness->arena,
        .other = fixture->image,
        .count = (int64_t)fixture->set_bytes,
        .copies = (int64_t)fixture->set_count,
    };
    return ksi_harness_run(harness, &spread);
}

ks_status ksi_fixture_launch(const ksi_fixture *fixture, const ksi_candidate *candidate,
                             size_t turn)
{
    const ksi_harness *harness = fixture->harness;
    void *addresses[KSI_MAX_ARGUMENTS];
    ksi_launch launch;
    list_addresses(fixture, turn % fixture->set_count, addresses);
    KSI_TRY(fixture->problem.family->ops->test_launch(
        harness->device, &fixture->problem, &candidate->trial->config, addresses, &launch));
    return ksi_stream_launch(harness->stream, &candidate->kernel, &launch);
}

static ks_status allocate_right(ksi_fixture *fixture, size_t index)
{
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    slot *place = &fixture->slots[index];
    ksi_stream *stream = fixture->harness->stream;
    bool given = fixture->test.reference == KSI_REFERENCE_DATA;
    if (!is_output(buffer) || place->bytes == 0 || (given && !buffer->expected))
        return KS_OK;

    place->right_dtype = fixture->test.reference == KSI_REFERENCE_KERNEL ? KS_F32 : buffer->dtype;
    size_t bytes = (size_t)buffer->count * ksi_dtype_size(place->right_dtype);
    KSI_TRY(ksi_memory_allocate(bytes, &place->right));
    fixture->right_bytes += bytes;
    return given ? ksi_memory_upload(stream, place->right, buffer->expected, bytes)
                 : ksi_memory_set(stream, place->right, poison_of(place->right_dtype), bytes);
}

static ks_status run_reference_kernel(ksi_fixture *fixture)
{
    void *addresses[KSI_MAX_ARGUMENTS];
    list_addresses(fixture, 0, addresses);
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->slots[i].right)
            addresses[i] = fixture->slots[i].right;

    ksi_build build = {0};
    ksi_launch launch;
    ksi_kernel kernel;
    ks_status status =
        fixture->problem.family->ops->reference(&fixture->problem, addresses, &build, &launch);
    if (status == KS_OK)
        status = ksi_gpu_loader_bind(fixture->harness->loader, &build, &launch, &kernel);
    free(build.options.data);
    return status == KS_OK ? ksi_stream_launch(fixture->harness->stream, &kernel, &launch) : status;
}

static ks_status keep_outputs_of(ksi_fixture *fixture, ksi_candidate *reference)
{
    ks_trial *trial = reference->trial;
    KSI_TRY(ksi_gpu_loader_load(fixture->harness->loader, trial, &reference->kernel));
    if (trial->outcome != KS_OUTCOME_OK)
        return ksi_fail(trial->outcome == KS_OUTCOME_COMPILE_FAILED ? KS_ERROR_COMPILE
                                                                    : KS_ERROR_ILLEGAL,
                        "%s", ks_trial_failure(trial));
    KSI_TRY(ksi_fixture_launch(fixture, reference, 0));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->slots[i].right)
            KSI_TRY(ksi_memory_copy(fixture->harness->stream, fixture->slots[i].right,
                                    address_of(fixture, i, 0), fixture->slots[i].bytes));
    return KS_OK;
}

static ks_status run_reference_config(ksi_fixture *fixture)
{
    ks_config config;
    if (fixture->test.reference_config)
        config = *fixture->test.reference_config;
    else
        KSI_TRY(ksi_config_default(fixture->harness->device, &fixture->problem, &config));
    const char *reason =
        ksi_config_why_illegal(fixture->harness->device, &fixture->problem, &config);
    if (reason)
        return ksi_fail(KS_ERROR_ILLEGAL, "it is not legal for this problem: %s", reason);

    ksi_candidate reference;
    KSI_TRY(ksi_trial_create(&fixture->problem, &config, &reference.trial));
    ks_status status = keep_outputs_of(fixture, &reference);
    ks_trial_release(reference.trial);
    return status;
}

static ks_status copy_inputs_to_host(ksi_fixture *fixture)
{
    for (size_t i = 0; i < fixture->test.buffer_count; i++) {
        slot *place = &fixture->slots[i];
        if (place->bytes == 0)
            continue;
        place->before = malloc(place->bytes);
        place->after = malloc(place->bytes);
        if (!place->before || !place->after)
            return ksi_out_of_memory();
        KSI_TRY(ksi_memory_download(fixture->harness->stream, place->before,
                                    address_of(fixture, i, 0), place->bytes));
    }
    return KS_OK;
}

static ks_status find_right_answer(ksi_fixture *fixture)
{
    ksi_reference kind = fixture->test.reference;
    if (kind == KSI_REFERENCE_CALLBACK)
        return copy_inputs_to_host(fixture);
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        KSI_TRY(allocate_right(fixture, i));
    if (kind == KSI_REFERENCE_DATA)
        return KS_OK;

    bool by_kernel = kind == KSI_REFERENCE_KERNEL;
    ks_status status = by_kernel ? run_reference_kernel(fixture) : run_reference_config(fixture);
    if (status == KS_OK)
        status = ksi_stream_wait(fixture->harness->stream);
    return status == KS_OK ? KS_OK
                           : ksi_fail_in(status, "the reference %s failed",
                                         by_kernel ? "kernel" : "configuration");
}

static ks_status fill_fixture(ksi_fixture *fixture)
{
    KSI_TRY(fixture->problem.family->ops->test(&fixture->problem, &fixture->test));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->test.buffers[i].is_workspace)
            fixture->test.buffers[i].count =
                (int64_t)ksi_most_workspace_bytes(fixture->harness->device, &fixture->problem);
    KSI_TRY(lay_out(fixture));
    KSI_TRY(make_image(fixture));
    KSI_TRY(ksi_fixture_refresh(fixture));
    return find_right_answer(fixture);
}

ks_status ksi_fixture_create(ksi_harness *harness, const ks_problem *problem, ksi_fixture **fixture)
{
    *fixture = calloc(1, sizeof **fixture);
    if (!*fixture)
        return ksi_out_of_memory();
    (*fixture)->harness = harness;
    (*fixture)->problem = *problem;
    ks_status status = fill_fixture(*fixture);
    if (status != KS_OK) {
        ksi_fixture_destroy(*fixture);
        *fixture = NULL;
    }
    return status;
}

void ksi_fixture_destroy(ksi_fixture *fixture)
{
    if (!fixture)
        return;
    for (size_t i = 0; i < fixture->test.buffer_count; i++) {
        ksi_memory_free(fixture->slots[i].right);
        free(fixture->slots[i].before);
        free(fixture->slots[i].after);
    }
    ksi_memory_free(fixture->image);
    free(fixture);
}

bool ksi_fixture_serves(const ksi_fixture *fixture, const ks_problem *problem)
{
    return !fixture->spoilt && ksi_problem_equal(&fixture->problem, problem);
}

size_t ksi_fixture_bytes(const ksi_fixture *fixture)
{
    return fixture->set_bytes + fixture->right_bytes;
}

size_t ksi_fixture_set_count(const ksi_fixture *fixture)
{
    return fixture->set_count;
}

static ks_status run_and_inspect(const ksi_fixture *fixture, ksi_candidate *candidate,
                                 harness_verdict *verdicts)
{
    const ksi_harness *harness = fixture->harness;
    KSI_TRY(ksi_stream_mark(harness->stream, harness->stopwatch.start));
    KSI_TRY(ksi_fixture_launch(fixture, candidate, 0));
    KSI_TRY(ksi_stream_mark(harness->stream, harness->stopwatch.stop));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->slots[i].bytes > 0)
            KSI_TRY(run_job(fixture, HARNESS_INSPECT, i, address_of(fixture, i, 0)));
    KSI_TRY(ksi_memory_download(harness->stream, verdicts, harness->verdicts,
                                KSI_MAX_ARGUMENTS * sizeof *verdicts));
    return ksi_stopwatch_read(&harness->stopwatch, &candidate->rough_us);
}

static ks_status report_stray_write(const ksi_fixture *fixture, size_t index, uint64_t position,
                                    ks_trial *trial)
{
    const slot *place = &fixture->slots[index];
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    double byte = (double)position - (double)(place->data - place->start);
    ksi_set_message("it wrote %s[%.0f], outside the %lld elements of %s", buffer->name,
                    floor(byte / (double)ksi_dtype_size(buffer->dtype)), (long long)buffer->count,
                    buffer->name);
    return ksi_trial_fail(trial, KS_OUTCOME_WRONG, ks_last_error());
}

static ks_status report_wrong_element(const ksi_fixture *fixture, size_t index, ks_trial *trial)
{
    const ksi_harness *harness = fixture->harness;
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    harness_verdict verdict;
    KSI_TRY(run_job(fixture, HARNESS_QUOTE, index, address_of(fixture, index, 0)));
    KSI_TRY(
        ksi_memory_download(harness->stream, &verdict, harness->verdicts + index, sizeof verdict));

    locale_t locale = ksi_use_c_locale();
    if (isnan(verdict.right))
        ksi_set_message("cannot be checked: the reference is NaN there, or left it unwritten");
    else if (verdict.unwritten)
        ksi_set_message("was not written, and should be %.9g", verdict.right);
    else
        ksi_set_message("is %.9g, and should be %.9g to within %.3g", verdict.value, verdict.right,
                        buffer->absolute + buffer->relative * fabs(verdict.right));
    uselocale(locale);
    ksi_set_message("%s[%llu] %s (%llu of %lld elements are wrong)", buffer->name,
                    ~verdict.first_wrong, ks_last_error(), verdict.wrong_count,
                    (long long)buffer->count);
    return ksi_trial_fail(trial, KS_OUTCOME_WRONG, ks_last_error());
}

static ks_status ask_callback(const ksi_fixture *fixture, ks_trial *trial)
{
    const ksi_test *test = &fixture->test;
    const void *before[KSI_MAX_ARGUMENTS], *after[KSI_MAX_ARGUMENTS];
    for (size_t i = 0; i < test->buffer_count; i++) {
        const slot *place = &fixture->slots[i];
        before[i] = place->bytes > 0 ? place->before : test->buffers[i].data;
        after[i] = place->bytes > 0 ? place->after : test->buffers[i].data;
        if (place->bytes > 0)
            KSI_TRY(ksi_memory_download(fixture->harness->stream, place->after,
                                        address_of(fixture, i, 0), place->bytes));
    }
    if (test->verify(test->user, &trial->problem, &trial->config, before, after))
        return KS_OK;
    return ksi_trial_fail(trial, KS_OUTCOME_WRONG, "the verifying callback refused its output");
}

ks_status ksi_blame_run(ks_trial *trial, ks_status status)
{
    if (status == KS_ERROR_DEVICE_LOST)
        return ksi_trial_fail(trial, KS_OUTCOME_FAULTED, ks_last_error());
    return ksi_blame(trial, KS_OUTCOME_LAUNCH_FAILED, status);
}

ks_status ksi_fixture_check(ksi_fixture *fixture, ksi_candidate *candidate)
{
    ks_trial *trial = candidate->trial;
    harness_verdict verdicts[KSI_MAX_ARGUMENTS] = {{0}};
    KSI_TRY(
        ksi_memory_set(fixture->harness->stream, fixture->harness->verdicts, 0, sizeof verdicts));
    KSI_TRY(ksi_fixture_refresh(fixture));
    ks_status status = run_and_inspect(fixture, candidate, verdicts);
    if (status == KS_ERROR_MEMORY) /* for the stacks of its threads, so another may well fit */
        status = KS_ERROR_CUDA;
    KSI_TRY(ksi_blame_run(trial, status));
    if (trial->outcome != KS_OUTCOME_OK)
        return KS_OK;

    for (size_t i = 0; i < fixture->test.buffer_count; i++) {
        if (verdicts[i].first_stray) {
            fixture->spoilt = true; /* it may have reached the image or the right answer too */
            return report_stray_write(fixture, i, ~verdicts[i].first_stray, trial);
        }
    }
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (verdicts[i].wrong_count > 0)
            return report_wrong_element(fixture, i, trial);
    return fixture->test.reference == KSI_REFERENCE_CALLBACK ? ask_callback(fixture, trial) : KS_OK;
}
