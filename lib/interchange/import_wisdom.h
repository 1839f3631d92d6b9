#pragma once

#include "interchange/importer.h"

/* Kernel Tuner's store_results, or Kernel Launcher's wisdom. Reading mends `data` in place. */
bool ksi_is_wisdom(const char *data);
ks_status ksi_import_wisdom(ksi_importer *importer, char *data, size_t size);
