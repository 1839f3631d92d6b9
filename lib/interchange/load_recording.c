#include "interchange/load_recording.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/file.h"
#include "interchange/foreign_reader.h"
#include "logs/trial_log.h"

/* Kernel Tuner closes its cache only when it finishes. Until then the file ends in a comma, or in
 * the brace that opens the entries. */
static ks_status parse(const char *path, char *data, size_t size, json_t **json)
{
    ksi_blank_python_numbers(data);
    while (size > 0 && isspace((unsigned char)data[size - 1]))
        size--;
    if (size == 0 || !strchr(",{", data[size - 1]))
        return ksi_json_parse_with(data, size, path, 0, json);

    ksi_text closed = {0};
    ksi_text_add(&closed, data, size - (data[size - 1] == ','));
    ksi_text_add(&closed, "}}", 2);
    ks_status status = closed.failed
                           ? ksi_out_of_memory()
                           : ksi_json_parse_with(closed.data, closed.length, path, 0, json);
    free(closed.data);
    return status;
}

static ks_status read_by_format(ksi_foreign_reader *file, json_t *root)
{
    const json_t *cache = json_object_get(root, "cache");
    const json_t *results = json_object_get(root, "results");
    const json_t *ktt_results = json_object_get(root, "Results");
    if (!json_is_object(cache) && !json_is_array(results) && !json_is_array(ktt_results))
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "not a trial log, a Kernel Tuner cache or a T4 results file, nor KTT's");
    if (json_object_size(cache) + json_array_size(results) + json_array_size(ktt_results) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "it holds no measurements");
    if (json_is_object(cache))
        return ksi_read_kernel_tuner_cache(file, root);
    return json_is_array(results) ? ksi_read_t4(file, root) : ksi_read_ktt(file, root);
}

ks_status ksi_foreign_recording_read(const char *path, char *data, size_t size,
                                     ksi_recording **recording)
{
    if (data[ksi_bom_length(data, size)] == '<')
        return ksi_fail(KS_ERROR_UNSUPPORTED,
                        "%s is XML: if it is KTT's, save it with OutputFormat::JSON", path);
    json_t *root;
    KSI_TRY(parse(path, data, size, &root));
    ksi_foreign_reader file = {.recording = calloc(1, sizeof *file.recording), .us_per_unit = 1e3};
    ks_status status = file.recording ? read_by_format(&file, root) : ksi_out_of_memory();
    ksi_value_lists_clear(&file.parameters);
    json_decref(root);
    if (status != KS_OK) {
        ksi_recording_release(file.recording);
        return ksi_fail_in(status, "%s", path);
    }
    *recording = file.recording;
    return KS_OK;
}

ks_status ksi_recording_load(const char *path, ksi_recording **recording)
{
    *recording = NULL;
    char *data;
    size_t size;
    KSI_TRY(ksi_read_file(path, &data, &size));
    ks_status status = ksi_is_trial_log(data, size)
                           ? ksi_trial_log_read(path, data, size, recording)
                           : ksi_foreign_recording_read(path, data, size, recording);
    free(data);
    return status;
}
