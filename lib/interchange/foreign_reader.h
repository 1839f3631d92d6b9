/* What the readers of other tools' files share. Each notes its parameters' values, creates the
 * family, and then adds its trials. */
#pragma once

#include "logs/recording.h"
#include "model/value_lists.h"

typedef struct ksi_foreign_reader {
    ksi_recording *recording;
    ksi_value_lists parameters;
    ks_problem problem;
    double us_per_unit; /* of the file's times */
} ksi_foreign_reader;

/* The readers. Each is given the parsed file, once that is known to be of its format. */
ks_status ksi_read_kernel_tuner_cache(ksi_foreign_reader *file, json_t *root);
ks_status ksi_read_ktt(ksi_foreign_reader *file, json_t *root);
ks_status ksi_read_t4(ksi_foreign_reader *file, json_t *root);

/* A tuple or None is noted as its text, which then replaces it in `config` unless that is NULL. */
ks_status ksi_foreign_note_value(ksi_foreign_reader *file, const char *name, json_t *value,
                                 json_t *config);

/* With the names of the kernel and the GPU and the problem's size, if the file gives them. */
ks_status ksi_foreign_create_family(ksi_foreign_reader *file, json_t *root);

/* Adds a trial to the recording, which owns it. `values` may hold more than the parameters. */
ks_status ksi_foreign_begin_trial(const ksi_foreign_reader *file, const json_t *values,
                                  ks_trial **trial);

/* `time` may be the name of a failure. `samples` is an array in the same unit, or NULL. */
ks_status ksi_foreign_set_time(const ksi_foreign_reader *file, ks_trial *trial, const json_t *time,
                               const json_t *samples);

/* Knows the words of all the formats, such as "CompilationFailedConfig" and "compile". */
ks_status ksi_foreign_fail_as_named(ks_trial *trial, const char *name);

/* Leaves out a value that is not finite. */
ks_status ksi_foreign_set_signal(ks_trial *trial, const char *name, double value);

/* A fact about the whole file, from its top, its metadata or their environment; or NULL. `letters`
 * is its key in lower case and without underscores, as in "timeunit". */
json_t *ksi_foreign_fact(json_t *root, const char *letters);

/* Leaves `*us_per_unit` as it is if the unit is absent or empty, and refuses an unknown one. */
ks_status ksi_foreign_time_unit(const json_t *unit, double *us_per_unit);

/* NaN if there are none, or one is no number. */
double ksi_foreign_sum(const json_t *numbers);

/* Python writes NaN and Infinity, which JSON lacks. Both become something that is no number. */
void ksi_blank_python_numbers(char *text);

/* Also one that is written as a string. NaN for anything else. */
double ksi_foreign_number(const json_t *json);

/* The problem of a problem_size, which has no sizes if that gives none. NULL if out of memory. */
json_t *ksi_foreign_problem(const json_t *problem_size);
