/* Finding the toolkit's libraries and headers. Private to lib/cuda. */
#pragma once

#include "base/text.h"

/* True ends the search. */
typedef bool ksi_library_fn(void *library, void *user);

/* Opens each installed lib<name>.so.<major> permanently and offers it to `accept`, the newest major
 * version that the driver serves first. KS_ERROR_UNAVAILABLE, with advice, if there is none. */
ks_status ksi_library_search(const char *name, ksi_library_fn *accept, void *user);

/* The first that the search finds. */
ks_status ksi_library_open(const char *name, void **library);

/* Opens `file` from the folder of `library`, if it is there. NVRTC and CUPTI ask the loader for
 * their companions by name, which fails in a folder that is not on its path. */
void ksi_library_open_companion(void *library, const char *file);

/* Stores the address in the function pointer at `function`. */
ks_status ksi_library_symbol(void *library, const char *name, void *function);

/* A line "-IFOLDER" for the CUDA headers beside `library`, and then for the toolkits'. */
void ksi_add_include_options(void *library, ksi_text *options);
