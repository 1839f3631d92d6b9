#pragma once

#include "base/status.h"

/* What failures that are alike have in common: the first line, with "#" for each number and for
 * each mangled name, which holds a template's arguments. Free it with free(). */
ks_status ksi_cause_of(const char *failure, char **cause);
