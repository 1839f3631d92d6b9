#include "signals/gpu_answer.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "model/config.h"

/* Room for sums taken in another order. Integers must be exact. */
static double default_tolerance(ks_dtype dtype)
{
    static const double tolerances[KSI_DTYPE_COUNT] = {
        [KS_F16] = 1e-2,  [KS_BF16] = 5e-2,  [KS_F32] = 1e-4,
        [KS_F64] = 1e-10, [KS_E4M3] = 0.125, [KS_E5M2] = 0.25};
    return tolerances[dtype];
}

static ks_dtype right_dtype(const ksi_test *test, ks_dtype dtype)
{
    return test->reference == KSI_REFERENCE_KERNEL ? KS_F32 : dtype;
}

static ks_status add_output(ksi_answer *answer, size_t index, int field)
{
    const ksi_test *test = &answer->fixture->test;
    const ksi_buffer *buffer = &test->buffers[index];
    ks_dtype dtype = field < 0 ? buffer->dtype : buffer->fields[field].dtype;
    size_t size = ksi_dtype_size(dtype), right_size = ksi_dtype_size(right_dtype(test, dtype));
    harness_task task = {
        .dtype = (int)dtype,
        .other_dtype = (int)right_dtype(test, dtype),
        .other = answer->right[index] + (field < 0 ? 0 : buffer->fields[field].offset),
        .count = field < 0 ? buffer->count : buffer->count / (int64_t)buffer->struct_bytes,
        .size = (int)size,
        .other_size = (int)right_size,
        .stride = (int64_t)(field < 0 ? size : buffer->struct_bytes),
        .other_stride = (int64_t)(field < 0 ? right_size : buffer->struct_bytes),
        .is_poisoned = buffer->role == KSI_BUFFER_OUTPUT,
        .absolute = buffer->absolute,
        .relative = buffer->relative,
        .verdict = answer->fixture->harness->verdicts + index,
        .survey = answer->fixture->harness->survey,
    };
    memset(&task.poison, ksi_poison_of(buffer->dtype), size);
    KSI_TRY(KSI_RESERVE(answer->outputs, answer->output_capacity, answer->output_count + 1));
    answer->outputs[answer->output_count++] = (ksi_output){index, field, task};
    return KS_OK;
}

static ks_status open_output(ksi_answer *answer, size_t index)
{
    const ksi_fixture *fixture = answer->fixture;
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    bool is_output = buffer->role == KSI_BUFFER_OUTPUT || buffer->role == KSI_BUFFER_INOUT;
    bool is_given = fixture->test.reference == KSI_REFERENCE_DATA;
    if (!is_output || (is_given && !buffer->expected && !buffer->evaluates_expected))
        return KS_OK;

    ks_dtype dtype = right_dtype(&fixture->test, buffer->dtype);
    size_t bytes = (size_t)buffer->count * ksi_dtype_size(dtype);
    KSI_TRY(ksi_memory_allocate(bytes, &answer->right[index]));
    answer->right_bytes += bytes;
    for (int field = buffer->fields ? 0 : -1; field < (int)buffer->field_count; field++)
        KSI_TRY(add_output(answer, index, field));

    ksi_stream *stream = fixture->harness->stream;
    if (!is_given)
        return ksi_memory_set(stream, answer->right[index], ksi_poison_of(dtype), bytes);
    return buffer->expected
               ? ksi_memory_upload(stream, answer->right[index], buffer->expected, bytes)
               : ksi_fixture_upload_computed(fixture, index, true, answer->right[index]);
}

static ks_status open_host_copies(ksi_answer *answer, size_t index)
{
    const ksi_fixture *fixture = answer->fixture;
    const ksi_slot *place = &fixture->slots[index];
    answer->before[index] = malloc(place->bytes);
    answer->after[index] = malloc(place->bytes);
    if (!answer->before[index] || !answer->after[index])
        return ksi_out_of_memory();
    return ksi_memory_download(fixture->harness->stream, answer->before[index],
                               fixture->image + place->data, place->bytes);
}

ks_status ksi_answer_open(ksi_answer *answer)
{
    const ksi_test *test = &answer->fixture->test;
    for (size_t i = 0; test->reference != KSI_REFERENCE_WAIVED && i < test->buffer_count; i++)
        if (answer->fixture->slots[i].bytes > 0)
            KSI_TRY(test->reference == KSI_REFERENCE_CALLBACK ? open_host_copies(answer, i)
                                                              : open_output(answer, i));
    return KS_OK;
}

static ks_status run_builtin_reference(const ksi_answer *answer)
{
    const ksi_fixture *fixture = answer->fixture;
    void *addresses[KSI_MAX_ARGUMENTS];
    KSI_TRY(ksi_fixture_refresh(fixture));
    ksi_fixture_list_addresses(fixture, 0, addresses);
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (answer->right[i])
            addresses[i] = answer->right[i];

    ksi_build build = {0};
    ksi_launch launch;
    ksi_kernel kernel;
    ks_status status =
        fixture->problem.family->ops->reference(&fixture->problem, addresses, &build, &launch);
    if (status == KS_OK)
        status = ksi_gpu_loader_bind(fixture->harness->loader, &build, &launch, &kernel);
    free(build.options.data);
    if (status == KS_OK)
        status = ksi_stream_launch(fixture->harness->stream, &kernel, &launch);
    if (status == KS_OK)
        status = ksi_stream_wait(fixture->harness->stream);
    return status == KS_OK ? KS_OK : ksi_fail_in(status, "the reference kernel failed");
}

static ks_status keep_outputs_of(ksi_answer *answer, ksi_candidate *reference)
{
    const ksi_fixture *fixture = answer->fixture;
    ks_trial *trial = reference->trial;
    const char *reason =
        ksi_config_why_illegal(fixture->harness->device, &trial->problem, &trial->config);
    if (reason)
        return ksi_fail(KS_ERROR_ILLEGAL, "it is not legal for this problem: %s", reason);
    KSI_TRY(ksi_gpu_loader_load(fixture->harness->loader, trial, &reference->kernel));
    if (trial->outcome != KS_OUTCOME_OK)
        return ksi_fail(trial->outcome == KS_OUTCOME_COMPILE_FAILED ? KS_ERROR_COMPILE
                                                                    : KS_ERROR_ILLEGAL,
                        "%s", ks_trial_failure(trial));
    answer->launch_hash = trial->launch_hash;

    KSI_TRY(ksi_fixture_refresh(fixture));
    KSI_TRY(ksi_fixture_launch(fixture, reference, 0));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (answer->right[i])
            KSI_TRY(ksi_memory_copy(fixture->harness->stream, answer->right[i],
                                    ksi_fixture_address(fixture, i, 0), fixture->slots[i].bytes));
    return ksi_stream_wait(fixture->harness->stream);
}

bool ksi_is_own_reference(const ks_trial *trial)
{
    return ksi_config_equal(&trial->reference_config, &trial->config) &&
           !trial->problem.family->reference_rule->kernel;
}

static ks_status run_users_reference(ksi_answer *answer, const ks_trial *trial)
{
    const ks_family *kernel = trial->problem.family->reference_rule->kernel;
    ks_problem problem = trial->problem;
    ks_config config = answer->config = trial->reference_config;
    if (kernel)
        problem.family = config.family = kernel;

    ksi_candidate reference;
    KSI_TRY(ksi_trial_create(&problem, &config, &reference.trial));
    ks_status status = keep_outputs_of(answer, &reference);
    ks_trial_release(reference.trial);
    if (status == KS_OK || ksi_is_own_reference(trial))
        return status;
    return ksi_fail_in(status, "the reference %s failed", kernel ? "kernel" : "configuration");
}

static ks_status run_job(const ksi_answer *answer, const ksi_output *output, harness_job job,
                         char *buffer)
{
    harness_task task = output->task;
    task.job = job;
    task.data = buffer + (task.other - answer->right[output->buffer]);
    return ksi_harness_run(answer->fixture->harness, &task);
}

ks_status ksi_answer_run(const ksi_answer *answer, const ksi_output *output, harness_job job)
{
    return run_job(answer, output, job, ksi_fixture_address(answer->fixture, output->buffer, 0));
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of the distinct magnitudes, which it sorts. Unlike a mean, it is not raised by a few
 * huge elements, nor by a mask or a sentinel such as FLT_MAX, however often that occurs. */
static double typical_magnitude(double *magnitudes)
{
    qsort(magnitudes, HARNESS_SAMPLES, sizeof *magnitudes, ascending);
    size_t distinct = 0;
    for (size_t i = 0; i < HARNESS_SAMPLES; i++)
        if (magnitudes[i] > (distinct ? magnitudes[distinct - 1] : 0))
            magnitudes[distinct++] = magnitudes[i];
    return distinct ? magnitudes[(distinct - 1) / 2] : 0;
}

static void warn_of_weak_check(const ksi_answer *answer, const ksi_output *output,
                               const harness_survey *survey, double largest)
{
    const ksi_test *test = &answer->fixture->test;
    const char *family = answer->fixture->problem.family->name;
    const char *name = test->buffers[output->buffer].name;
    if (survey->unchanged_count == (uint64_t)output->task.count)
        return; /* an input, in effect */
    if (survey->nan_count > 0 && output->task.may_be_nan && test->reference != KSI_REFERENCE_DATA)
        ksi_log(KS_LOG_WARNING,
                "%s: the reference leaves %llu NaNs in %s, so candidates must too. A read outside "
                "an array also gives NaN",
                family, survey->nan_count, name);
    if (largest > 0 && output->task.absolute >= largest)
        ksi_log(
            KS_LOG_WARNING,
            "%s: the tolerance of %g is larger than the right elements of %s, which reach about "
            "%.1g, so even zeros would pass",
            family, output->task.absolute, name, largest);
}

static ks_status survey_output(const ksi_answer *answer, ksi_output *output, bool *is_unchanged)
{
    const ksi_fixture *fixture = answer->fixture;
    const ksi_harness *harness = fixture->harness;
    harness_survey survey;
    KSI_TRY(ksi_memory_set(harness->stream, harness->survey, 0, sizeof survey));
    KSI_TRY(run_job(answer, output, HARNESS_SURVEY,
                    fixture->image + fixture->slots[output->buffer].data));
    KSI_TRY(ksi_memory_download(harness->stream, &survey, harness->survey, sizeof survey));

    harness_task *task = &output->task;
    *is_unchanged = survey.unchanged_count == (uint64_t)task->count;

    /* A reference that makes nothing but NaNs has most likely read poison, and proves nothing. */
    task->may_be_nan = fixture->test.reference == KSI_REFERENCE_DATA ||
                       survey.nan_count < (uint64_t)task->count ||
                       (*is_unchanged && !task->is_poisoned);

    double largest = 0;
    for (size_t i = 0; i < HARNESS_SAMPLES; i++)
        largest = fmax(largest, survey.magnitudes[i]);
    if (fixture->test.buffers[output->buffer].has_default_tolerance) {
        task->relative = default_tolerance((ks_dtype)task->dtype);
        task->absolute = task->relative * typical_magnitude(survey.magnitudes);
    }
    if (!answer->has_warned)
        warn_of_weak_check(answer, output, &survey, largest);
    return KS_OK;
}

static ks_status survey_outputs(ksi_answer *answer)
{
    bool all_unchanged = answer->output_count > 0;
    for (size_t i = 0; i < answer->output_count; i++) {
        bool is_unchanged;
        KSI_TRY(survey_output(answer, &answer->outputs[i], &is_unchanged));
        all_unchanged &= is_unchanged;
    }
    if (all_unchanged && !answer->has_warned)
        ksi_log(KS_LOG_WARNING,
                "%s: the right answer is what the arrays hold before the launch, so a kernel that "
                "does nothing passes. Are the sizes and the scalar arguments right?",
                answer->fixture->problem.family->name);
    answer->has_warned = true;
    return KS_OK;
}

ks_status ksi_answer_find(ksi_answer *answer, const ks_trial *trial)
{
    if (answer->is_known && ksi_config_equal(&answer->config, &trial->reference_config))
        return KS_OK;
    answer->is_known = false;
    ksi_reference reference = answer->fixture->test.reference;
    if (reference == KSI_REFERENCE_CONFIG)
        KSI_TRY(run_users_reference(answer, trial));
    KSI_TRY(reference == KSI_REFERENCE_KERNEL ? run_builtin_reference(answer)
                                              : survey_outputs(answer));
    answer->is_known = true;
    return KS_OK;
}

static ks_status name_users_reference(const ksi_answer *answer, ks_trial *trial)
{
    const ks_family *kernel = trial->problem.family->reference_rule->kernel;
    ksi_text text = {0};
    if (kernel) {
        ksi_text_printf(&text, "the reference kernel %s", kernel->name);
    } else {
        ksi_text_printf(&text, "the configuration ");
        ksi_config_print(&text, &answer->config);
    }
    ks_reference reference = trial->launch_hash == answer->launch_hash ? KS_REFERENCE_ITSELF
                             : kernel                                  ? KS_REFERENCE_KERNEL
                                                                       : KS_REFERENCE_CONFIG;
    ks_status status =
        text.failed ? ksi_out_of_memory() : ksi_trial_set_reference(trial, reference, text.data);
    free(text.data);
    return status;
}

ks_status ksi_answer_name(const ksi_answer *answer, ks_trial *trial)
{
    ksi_reference reference = answer->fixture->test.reference;
    if (reference == KSI_REFERENCE_WAIVED)
        return ksi_trial_set_reference(trial, KS_REFERENCE_NONE, "nothing: the check was waived");
    if (reference == KSI_REFERENCE_CALLBACK)
        return ksi_trial_set_reference(trial, KS_REFERENCE_CALLBACK, "the verifying callback");
    if (answer->output_count == 0)
        return ksi_trial_set_reference(trial, KS_REFERENCE_NONE, "nothing: there are no outputs");
    if (reference == KSI_REFERENCE_DATA)
        return ksi_trial_set_reference(trial, KS_REFERENCE_DATA, "the expected data");
    if (reference == KSI_REFERENCE_KERNEL)
        return ksi_trial_set_reference(trial, KS_REFERENCE_KERNEL, "an fp64 reference kernel");
    return name_users_reference(answer, trial);
}

void ksi_answer_clear(ksi_answer *answer)
{
    for (size_t i = 0; i < KSI_MAX_ARGUMENTS; i++) {
        ksi_memory_free(answer->right[i]);
        free(answer->before[i]);
        free(answer->after[i]);
    }
    free(answer->outputs);
    *answer = (ksi_answer){.fixture = answer->fixture};
}
