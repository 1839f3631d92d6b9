/* Turns a bottleneck into advice: which parameters moved the busiest unit's time, and which way. */
#pragma once

#include "search/search.h"

/* Sets the advice of the best attempt that has a bottleneck. *advised is its trial, or NULL if
 * there is none, or nothing to say. */
ks_status ksi_advise(const ksi_search *search, ks_trial **advised);
