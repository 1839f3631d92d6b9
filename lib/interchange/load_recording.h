/* Reads a recording from a file in any of the formats that hold every trial. */
#pragma once

#include "logs/recording.h"

/* Gzipped or not. KS_ERROR_UNSUPPORTED if it is JSON, but of none of those formats. */
ks_status ksi_recording_load(const char *path, ksi_recording **recording);

/* The same for the text of another tool's file, which ends in a NUL, and is changed. `path` is for
 * messages. */
ks_status ksi_foreign_recording_read(const char *path, char *data, size_t size,
                                     ksi_recording **recording);
