/* Which attempts are worth a profile while a search goes on, for the unit model to learn from. */
#pragma once

#include "search/search.h"

/* Fills `attempts` with those to be profiled now, in one cycle, and gives their number. */
size_t ksi_plan_profiles(const ksi_search *search, size_t *attempts, size_t most);
