/* The results that are built into the library. Each of their files holds the records of one GPU,
 * is parsed on first need, and is then kept for the life of the process. */
#pragma once

#include "results/stored_set.h"

/* A bit for each file. */
typedef uint64_t ksi_shipped_files;

/* The files of the GPU that is most like `device`. All files serve a device that is NULL or a mere
 * name, and none a family that is not built in. `family` may be NULL, for any. */
ks_status ksi_shipped_files_for(const char *family, const ks_device *device,
                                ksi_shipped_files *files);

/* Merges their records into `records`, where those already there win. */
ks_status ksi_shipped_add(ksi_shipped_files files, ksi_stored_set *records);
