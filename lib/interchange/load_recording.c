#include "interchange/load_recording.h"

#include <stdlib.h>

#include "base/file.h"
#include "interchange/foreign_reader.h"
#include "logs/trial_log.h"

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
