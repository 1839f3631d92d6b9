/* jansson, made independent of the locale and tolerant of how people save files. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* `name` is for messages, which give the line and column. Duplicate keys are refused. */
ks_status ksi_json_parse(const char *data, size_t size, const char *name, json_t **json);
ks_status ksi_json_load(const char *path, json_t **json);

/* Parses the value at `part`, which more may follow, and sets `*size` from the bytes that are there
 * to the bytes that it took. Messages count lines from the top of `data`. */
ks_status ksi_json_parse_first(const char *data, const char *part, size_t *size, const char *name,
                               json_t **json);

/* With jansson's flags, for files of other tools, in which the last duplicate key wins. */
ks_status ksi_json_parse_with(const char *data, size_t size, const char *name, size_t flags,
                              json_t **json);

/* Appends `json` with jansson's flags. NULL counts as having run out of memory. */
void ksi_json_dump(ksi_text *text, const json_t *json, size_t flags);

/* As ksi_json_dump() with JSON_COMPACT, but 0.1 does not become 0.10000000000000001. */
void ksi_json_print(ksi_text *text, json_t *json);
void ksi_json_print_string(ksi_text *text, const char *string);

/* Prints each member whose key is not among `known`, which ends with NULL, as `,"key":value`.
 * `*printed` is NULL if there is none. */
ks_status ksi_json_other_members(json_t *object, const char *const *known, char **printed);

/* For a caller's text, which may be NULL, before it goes into JSON. `what` is for the message. */
ks_status ksi_check_utf8(const char *text, const char *what);

/* Accepts 4096.0 as well as 4096. */
bool ksi_json_integer(const json_t *json, int64_t *value);

/* null for a number that is not finite. */
json_t *ksi_json_number(double value);

/* The string under `key`, or NULL. */
const char *ksi_json_string_at(const json_t *object, const char *key);

/* Takes over `value`. If that is NULL or memory runs out, *object is freed and becomes NULL, so a
 * series of these needs one check at its end. */
void ksi_json_put(json_t **object, const char *key, json_t *value);

/* The number under `key`, or NaN. */
double ksi_json_number_at(const json_t *object, const char *key);

/* Hashes are stored as 16 hexadecimal digits. One that is absent reads as 0. */
json_t *ksi_json_hash(uint64_t hash);
uint64_t ksi_json_hash_at(const json_t *object, const char *key);
