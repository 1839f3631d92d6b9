/* Walks over JSON without building a tree of it. A context reads thousands of records before its
 * first launch, and jansson takes ten times too long for that; it still decodes escapes and words
 * every syntax error. */
#pragma once

#include <string.h>

#include "base/text.h"

/* A value as it is spelled, quotes and brackets included. */
typedef struct ksi_token {
    const char *start;
    size_t length;
} ksi_token;

/* The text ends with a NUL. After a syntax error, `failed` is set and every loop ends. */
typedef struct ksi_scanner {
    const char *at;
    bool failed;

    /* Optional: KSI_SCANNER_MEMORY tokens, zeroed. An object that comes again is then recognized
     * rather than scanned. */
    ksi_token *seen;
} ksi_scanner;
enum { KSI_SCANNER_MEMORY = 1 << 13, KSI_SCANNER_MAX_DEPTH = 64 };

/* The first character of what comes next. */
char ksi_scan_peek(ksi_scanner *scanner);

/* for (bool more = ksi_scan_open(scanner, '['); more; more = ksi_scan_next(scanner, ']')) */
bool ksi_scan_open(ksi_scanner *scanner, char opening);
bool ksi_scan_next(ksi_scanner *scanner, char closing);

/* A member's name and its colon. */
ksi_token ksi_scan_name(ksi_scanner *scanner);
ksi_token ksi_scan_value(ksi_scanner *scanner);

/* As ksi_scan_value(), where an object comes next. */
ksi_token ksi_scan_object(ksi_scanner *scanner);

/* The next of the values that follow one another up to `end`, as in JSON Lines however indented.
 * It is empty if none is left. One that is not valid lasts until a brace begins a line. */
ksi_token ksi_next_in_series(const char *at, const char *end);

static inline bool ksi_token_is(ksi_token token, const char *spelling)
{
    return token.length == strlen(spelling) && memcmp(token.start, spelling, token.length) == 0;
}

/* Each is false if the token is of another type. */
bool ksi_token_real(ksi_token token, double *value);
bool ksi_token_integer(ksi_token token, int64_t *value);

/* Appends what a string stands for. */
void ksi_token_decode(ksi_text *text, ksi_token string);

/* Appends a value without its white space. */
void ksi_token_compact(ksi_text *text, ksi_token value);

/* Appends a string decoded, and any other value compact. */
void ksi_token_print(ksi_text *text, ksi_token value);

/* Scans the value of the member `name`, and appends `,"name":value`. */
void ksi_scan_keep_member(ksi_scanner *scanner, ksi_token name, ksi_text *kept);
