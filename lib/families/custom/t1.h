#pragma once

#include "families/custom/description_file.h"

/* Creates file->description, which is the caller's to release also on failure. */
ks_status ksi_read_t1(ksi_description_file *file, json_t *json);
