/* A fixture keeps one pristine set of buffers, its image, on which nothing ever runs. The arena
 * holds copies of the image, and behind them the scratch buffers, which all sets share as a host's
 * launches share its workspace. Each buffer lies in a slot, between two guard bands. */
#include "signals/gpu_fixture.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "model/config.h"
#include "model/problem.h"

enum { GUARD_BYTES = 4096, SLOT_ALIGNMENT = 1024, MOST_SETS = 256, CACHES_TO_OVERFLOW = 4 };
static const int64_t most_buffer_bytes = INT64_C(1) << 48;

/* A NaN in every floating-point type. For integers, something less likely than -1. */
unsigned char ksi_poison_of(ks_dtype dtype)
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
        ksi_slot *place = &fixture->slots[i];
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

char *ksi_fixture_address(const ksi_fixture *fixture, size_t buffer, size_t set)
{
    if (fixture->slots[buffer].bytes == 0)
        return NULL;
    if (fixture->test.buffers[buffer].role == KSI_BUFFER_SCRATCH)
        set = fixture->set_count;
    return fixture->harness->arena + set * fixture->set_bytes + fixture->slots[buffer].data;
}

void ksi_fixture_list_addresses(const ksi_fixture *fixture, size_t set, void **addresses)
{
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        addresses[i] = ksi_fixture_address(fixture, i, set);
}

ks_status ksi_fixture_run_guard_job(const ksi_fixture *fixture, harness_job job, size_t index,
                                    char *data)
{
    const ksi_slot *place = &fixture->slots[index];
    harness_task task = {
        .job = job,
        .data = data,
        .bytes = (int64_t)place->bytes,
        .guard_before = (int64_t)(place->data - place->start),
        .guard_after = (int64_t)(place->end - place->data - place->bytes),
        /* A NaN, so that reading out of bounds spoils the output. Each buffer has a different one,
         * so that copying one guard band over another is noticed. */
        .guard_pattern = (unsigned short)(0xfffe - index),
        .verdict = fixture->harness->verdicts + index,
    };
    return ksi_harness_run(fixture->harness, &task);
}

static ks_status fill_at_random(const ksi_fixture *fixture, size_t index, char *data)
{
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    harness_task task = {
        .job = HARNESS_FILL,
        .dtype = (int)buffer->dtype,
        .data = data,
        .count = buffer->count,
        .mean = buffer->mean,
        .deviation = buffer->deviation,
        .seed = ksi_mix(index + 1),
    };
    return ksi_harness_run(fixture->harness, &task);
}

ks_status ksi_fixture_upload_computed(const ksi_fixture *fixture, size_t index, bool expected,
                                      char *data)
{
    const ksi_test *test = &fixture->test;
    size_t bytes = fixture->slots[index].bytes;
    void *elements = malloc(bytes);
    if (!elements)
        return ksi_out_of_memory();
    ks_status status = KS_OK;
    if (test->buffers[index].generate && !expected)
        test->buffers[index].generate(&fixture->problem, elements);
    else
        status = test->evaluate(&fixture->problem, index, expected, elements);
    if (status == KS_OK)
        status = ksi_memory_upload(fixture->harness->stream, data, elements, bytes);
    free(elements);
    return status;
}

static ks_status initialize(const ksi_fixture *fixture, size_t index, char *data)
{
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    ksi_stream *stream = fixture->harness->stream;
    size_t bytes = fixture->slots[index].bytes;
    KSI_TRY(ksi_fixture_run_guard_job(fixture, HARNESS_GUARD, index, data));
    if (buffer->role == KSI_BUFFER_OUTPUT || buffer->role == KSI_BUFFER_SCRATCH)
        return ksi_memory_set(stream, data, ksi_poison_of(buffer->dtype), bytes);
    if (buffer->generate || buffer->evaluates_data)
        return ksi_fixture_upload_computed(fixture, index, false, data);
    return buffer->data ? ksi_memory_upload(stream, data, buffer->data, bytes)
                        : fill_at_random(fixture, index, data);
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
            KSI_TRY(initialize(fixture, i, ksi_fixture_address(fixture, i, 0)));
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
    ksi_fixture_list_addresses(fixture, turn % fixture->set_count, addresses);
    const ks_trial *trial = candidate->trial;
    KSI_TRY(trial->problem.family->ops->test_launch(harness->device, &trial->problem,
                                                    &trial->config, addresses, &launch));
    return ksi_stream_launch(harness->stream, &candidate->kernel, &launch);
}

static ks_status fill_fixture(ksi_fixture *fixture)
{
    KSI_TRY(fixture->problem.family->ops->test(&fixture->problem, &fixture->test));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->test.buffers[i].is_workspace)
            fixture->test.buffers[i].count =
                (int64_t)ksi_most_workspace_bytes(fixture->harness->device, &fixture->problem);
    KSI_TRY(lay_out(fixture));
    return make_image(fixture);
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
    ksi_memory_free(fixture->image);
    free(fixture);
}

bool ksi_fixture_serves(const ksi_fixture *fixture, const ks_problem *problem)
{
    return !fixture->spoilt && ksi_problem_equal(&fixture->problem, problem);
}

size_t ksi_fixture_set_count(const ksi_fixture *fixture)
{
    return fixture->set_count;
}

ks_status ksi_blame_run(ks_trial *trial, ks_status status)
{
    if (status == KS_ERROR_DEVICE_LOST)
        return ksi_trial_fail(trial, KS_OUTCOME_FAULTED, ks_last_error());
    return ksi_blame(trial, KS_OUTCOME_LAUNCH_FAILED, status);
}
