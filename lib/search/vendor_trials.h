/* Where cuBLASLt is allowed, every search measures it, whatever the strategy would propose. */
#pragma once

#include "search/search.h"

/* Its first choice; then, while it keeps up with the best so far, its next ones, for up to a third
 * of the attempts. KSI_ABSENT if none is due. */
size_t ksi_propose_vendors(const ksi_search *search);
