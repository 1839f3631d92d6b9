#include "signals/gpu_check.h"

#include <math.h>
#include <stdio.h>

static ks_status run_and_inspect(const ksi_fixture *fixture, ksi_candidate *candidate,
                                 harness_verdict *verdicts)
{
    const ksi_harness *harness = fixture->harness;
    KSI_TRY(ksi_stream_mark(harness->stream, harness->stopwatch.start));
    KSI_TRY(ksi_fixture_launch(fixture, candidate, 0));
    KSI_TRY(ksi_stream_mark(harness->stream, harness->stopwatch.stop));
    for (size_t i = 0; i < fixture->test.buffer_count; i++)
        if (fixture->slots[i].bytes > 0)
            KSI_TRY(ksi_fixture_run_guard_job(fixture, HARNESS_INSPECT, i,
                                              ksi_fixture_address(fixture, i, 0)));
    KSI_TRY(ksi_memory_download(harness->stream, verdicts, harness->verdicts,
                                KSI_MAX_ARGUMENTS * sizeof *verdicts));
    return ksi_stopwatch_read(&harness->stopwatch, &candidate->rough_us);
}

static ks_status report_stray_write(const ksi_fixture *fixture, size_t index, uint64_t position,
                                    ks_trial *trial)
{
    const ksi_slot *place = &fixture->slots[index];
    const ksi_buffer *buffer = &fixture->test.buffers[index];
    double byte = (double)position - (double)(place->data - place->start);
    ksi_set_message("it wrote %s[%.0f], outside the %lld elements of %s", buffer->name,
                    floor(byte / (double)ksi_dtype_size(buffer->dtype)), (long long)buffer->count,
                    buffer->name);
    return ksi_trial_fail(trial, KS_OUTCOME_WRONG, ks_last_error());
}

static ks_status get_verdict(const ksi_answer *answer, const ksi_output *output, harness_job job,
                             harness_verdict *verdict)
{
    KSI_TRY(ksi_answer_run(answer, output, job));
    return ksi_memory_download(answer->fixture->harness->stream, verdict, output->task.verdict,
                               sizeof *verdict);
}

static void describe_difference(const harness_task *task, const harness_verdict *verdict)
{
    locale_t locale = ksi_use_c_locale();
    if (isnan(verdict->right) && verdict->right_unwritten)
        ksi_set_message("cannot be checked: the reference left it unwritten. An array that is "
                        "written only in part must be inout");
    else if (isnan(verdict->right) && !task->may_be_nan)
        ksi_set_message("cannot be checked: the reference gives NaN. An array that the kernel also "
                        "reads must be inout");
    else if (verdict->unwritten)
        ksi_set_message("was not written, and should be %.9g", verdict->right);
    else if (!isfinite(verdict->right))
        ksi_set_message("is %.9g, and should be %g", verdict->value, verdict->right);
    else
        ksi_set_message("is %.9g, and should be %.9g to within %.3g", verdict->value,
                        verdict->right, task->absolute + task->relative * fabs(verdict->right));
    uselocale(locale);
}

static ks_status compare(const ksi_answer *answer, const ksi_output *output, ks_trial *trial)
{
    harness_verdict verdict;
    KSI_TRY(get_verdict(answer, output, HARNESS_COMPARE, &verdict));
    if (verdict.wrong_count == 0)
        return KS_OK;
    KSI_TRY(get_verdict(answer, output, HARNESS_QUOTE, &verdict));

    char field[32] = "";
    if (output->field >= 0)
        snprintf(field, sizeof field, ", field %d,", output->field);
    describe_difference(&output->task, &verdict);
    ksi_set_message("%s[%llu]%s %s (%llu of %lld elements are wrong)",
                    answer->fixture->test.buffers[output->buffer].name, ~verdict.first_wrong, field,
                    ks_last_error(), verdict.wrong_count, output->task.count);
    return ksi_trial_fail(trial, KS_OUTCOME_WRONG, ks_last_error());
}

static ks_status ask_callback(const ksi_answer *answer, ks_trial *trial)
{
    const ksi_fixture *fixture = answer->fixture;
    const ksi_test *test = &fixture->test;
    const void *before[KSI_MAX_ARGUMENTS], *after[KSI_MAX_ARGUMENTS];
    for (size_t i = 0; i < test->buffer_count; i++) {
        size_t bytes = fixture->slots[i].bytes;
        before[i] = bytes > 0 ? answer->before[i] : test->buffers[i].data;
        after[i] = bytes > 0 ? answer->after[i] : test->buffers[i].data;
        if (bytes > 0)
            KSI_TRY(ksi_memory_download(fixture->harness->stream, answer->after[i],
                                        ksi_fixture_address(fixture, i, 0), bytes));
    }
    if (test->verify(test->user, &trial->problem, &trial->config, before, after))
        return KS_OK;
    return ksi_trial_fail(trial, KS_OUTCOME_WRONG, "the verifying callback refused its output");
}

static ks_status blame_launch(ks_trial *trial, ks_status status)
{
    /* Memory for the stacks of its threads, so another candidate may well fit. */
    return ksi_blame_run(trial, status == KS_ERROR_MEMORY ? KS_ERROR_CUDA : status);
}

static ks_status find_answer(ksi_answer *answer, ks_trial *trial)
{
    ks_status status = ksi_answer_find(answer, trial);
    return ksi_is_own_reference(trial) ? blame_launch(trial, status) : status;
}

ks_status ksi_check_candidate(ksi_answer *answer, ksi_candidate *candidate)
{
    ksi_fixture *fixture = answer->fixture;
    ks_trial *trial = candidate->trial;
    KSI_TRY(find_answer(answer, trial));
    if (trial->outcome != KS_OUTCOME_OK)
        return KS_OK;

    harness_verdict verdicts[KSI_MAX_ARGUMENTS] = {{0}};
    KSI_TRY(
        ksi_memory_set(fixture->harness->stream, fixture->harness->verdicts, 0, sizeof verdicts));
    KSI_TRY(ksi_fixture_refresh(fixture));
    KSI_TRY(blame_launch(trial, run_and_inspect(fixture, candidate, verdicts)));
    if (trial->outcome != KS_OUTCOME_OK)
        return KS_OK;

    for (size_t i = 0; i < fixture->test.buffer_count; i++) {
        if (verdicts[i].first_stray) {
            fixture->spoilt = true; /* it may have reached the image or the right answer too */
            return report_stray_write(fixture, i, ~verdicts[i].first_stray, trial);
        }
    }
    KSI_TRY(ksi_answer_name(answer, trial));
    for (size_t i = 0; i < answer->output_count && trial->outcome == KS_OUTCOME_OK; i++)
        KSI_TRY(compare(answer, &answer->outputs[i], trial));
    return fixture->test.reference == KSI_REFERENCE_CALLBACK ? ask_callback(answer, trial) : KS_OK;
}
