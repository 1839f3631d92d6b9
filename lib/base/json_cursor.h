/* Parses a long JSON text one value at a time, since jansson's tree of a whole file takes ten times
 * the file's size. The caller steps over the punctuation between the values. */
#pragma once

#include "base/json.h"

typedef struct ksi_json_cursor {
    const char *name; /* for messages */
    const char *start, *at, *end;
} ksi_json_cursor;

ksi_json_cursor ksi_json_cursor_over(const char *name, const char *text, size_t size);

/* Moves to what comes next, and gives false at the end of the text. */
bool ksi_json_more(ksi_json_cursor *cursor);

/* Parses the next value. On failure the cursor stays at its start. */
ks_status ksi_json_next(ksi_json_cursor *cursor, json_t **value);

/* Steps over `mark` if it comes next. */
bool ksi_json_accept(ksi_json_cursor *cursor, char mark);

/* Fails with "NAME:LINE: <what> expected". */
ks_status ksi_json_fail_expected(const ksi_json_cursor *cursor, const char *what);
