/* Dates in ISO 8601, as microseconds since 1970. */
#pragma once

#include "base/text.h"

/* Takes a space in place of the T, and any time zone, but needs one. */
bool ksi_parse_timestamp(const char *text, int64_t *microseconds);

/* As 2026-01-31T12:00:00.000000Z. */
void ksi_print_timestamp(ksi_text *text, int64_t microseconds);
