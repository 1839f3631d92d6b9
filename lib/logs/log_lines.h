/* The lines of a trial log: JSON values one after another, however they are indented, up to where a
 * crash has damaged the file's end. */
#pragma once

#include "base/json_cursor.h"

#define KSI_TRIAL_LOG_FORMAT "kernelselect-trial-log"

bool ksi_is_trial_log(const char *data, size_t size);

/* Whether the text is no more than what a crash leaves of a new log's first header. */
bool ksi_is_torn_header(const char *data, size_t size);

/* The last place at which a header may be, or NULL. */
const char *ksi_last_header(const char *data, size_t size);

/* Parses the line that starts at the cursor. If a crash has damaged the log from there on, `*line`
 * is NULL and the cursor's text ends there. Other damage is an error. */
ks_status ksi_log_next_line(ksi_json_cursor *cursor, json_t **line);

/* Cuts `*size` to where a crash has damaged the log, so that another can be joined to its end. */
ks_status ksi_log_whole_size(const char *path, const char *data, size_t *size);
