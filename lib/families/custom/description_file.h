/* Reading descriptions. T1's kernel, arguments and check are put into our form, and read so. */
#pragma once

#include "families/custom/description.h"

typedef struct ksi_description_file {
    const char *path;
    ks_description *description;
} ksi_description_file;

/* `name` as it is, or relative to the file. */
ks_status ksi_path_beside(const ksi_description_file *file, const char *name, char **path);

/* Tools that rewrite JSON turn 16 into 16.0 and back, but to a compiler the two differ. So the
 * numbers of a list are all integers if they can be, and otherwise all reals. */
ks_status ksi_settle_numbers(json_t *values);

ks_status ksi_read_kernel(const ksi_description_file *file, json_t *json);
ks_status ksi_read_argument(const ksi_description_file *file, json_t *json);

/* Creates file->description, which is the caller's to release also on failure. */
ks_status ksi_read_description(ksi_description_file *file, json_t *json);
