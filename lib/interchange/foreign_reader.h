/* Reads Kernel Tuner's cache files and T4 results. */
#pragma once

#include "logs/recording.h"

/* `data` ends in a NUL, and is changed. `path` is for messages. */
ks_status ksi_foreign_recording_read(const char *path, char *data, size_t size,
                                     ksi_recording **recording);

/* Python writes NaN and Infinity, which JSON lacks. Both become something that is no number. */
void ksi_blank_python_numbers(char *text);

/* Also one that is written as a string. NaN for anything else. */
double ksi_foreign_number(const json_t *json);

/* The problem of a problem_size, which has no sizes if that gives none. NULL if out of memory. */
json_t *ksi_foreign_problem(const json_t *problem_size);
