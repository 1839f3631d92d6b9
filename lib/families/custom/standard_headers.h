/* Stand-ins for standard headers. NVRTC has no C or C++ library, yet kernels written for nvcc begin
 * with #include <stdint.h> and the like. */
#pragma once

#include "model/launch.h"

/* Ends with {0}, after at most 64. */
extern const ksi_memory_header ksi_standard_headers[];

uint64_t ksi_hash_standard_headers(uint64_t hash);
