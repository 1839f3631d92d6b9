#include "results/scanner.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"

enum { MAX_NUMBER_LENGTH = 63 };

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

char ksi_scan_peek(ksi_scanner *scanner)
{
    const char *at = scanner->at;
    while (is_space(*at))
        at++;
    scanner->at = at;
    return *at;
}

static bool accept(ksi_scanner *scanner, char c)
{
    bool found = !scanner->failed && ksi_scan_peek(scanner) == c;
    scanner->at += found;
    return found;
}

static bool expect(ksi_scanner *scanner, char c)
{
    scanner->failed = !accept(scanner, c);
    return !scanner->failed;
}

bool ksi_scan_open(ksi_scanner *scanner, char opening)
{
    return expect(scanner, opening) && !accept(scanner, opening == '{' ? '}' : ']');
}

bool ksi_scan_next(ksi_scanner *scanner, char closing)
{
    if (accept(scanner, ','))
        return true;
    expect(scanner, closing);
    return false;
}

static json_t *parse_string(ksi_token string)
{
    return json_loadb(string.start, string.length, JSON_DECODE_ANY, NULL);
}

static void skip_string(ksi_scanner *scanner)
{
    if (!expect(scanner, '"'))
        return;
    const char *start = scanner->at - 1, *at = scanner->at;
    bool plain = true;
    for (; *at != '"'; at++) {
        if ((signed char)*at >= ' ' && *at != '\\')
            continue;
        plain = false;
        at += *at == '\\';
        if (*at == '\0') {
            scanner->failed = true;
            return;
        }
    }
    scanner->at = at + 1;
    if (!plain) {
        json_t *checked = parse_string((ksi_token){start, (size_t)(scanner->at - start)});
        scanner->failed = !checked;
        json_decref(checked);
    }
}

static const char *skip_digits(ksi_scanner *scanner, const char *start)
{
    const char *at = start;
    while (*at >= '0' && *at <= '9')
        at++;
    scanner->failed |= at == start;
    return at;
}

static void skip_number(ksi_scanner *scanner)
{
    const char *at = scanner->at + (*scanner->at == '-');
    at = *at == '0' ? at + 1 : skip_digits(scanner, at);
    if (*at == '.')
        at = skip_digits(scanner, at + 1);
    if (*at == 'e' || *at == 'E')
        at = skip_digits(scanner, at + 1 + (at[1] == '+' || at[1] == '-'));
    scanner->at = at;
}

static void skip_word(ksi_scanner *scanner, const char *word)
{
    if (strncmp(scanner->at, word, strlen(word)) == 0)
        scanner->at += strlen(word);
    else
        scanner->failed = true;
}

static void skip_value(ksi_scanner *scanner, int depth)
{
    scanner->failed |= depth > KSI_SCANNER_MAX_DEPTH;
    switch (ksi_scan_peek(scanner)) {
    case '{':
        for (bool more = ksi_scan_open(scanner, '{'); more; more = ksi_scan_next(scanner, '}')) {
            ksi_scan_name(scanner);
            skip_value(scanner, depth + 1);
        }
        break;
    case '[':
        for (bool more = ksi_scan_open(scanner, '['); more; more = ksi_scan_next(scanner, ']'))
            skip_value(scanner, depth + 1);
        break;
    case '"':
        skip_string(scanner);
        break;
    case 't':
        skip_word(scanner, "true");
        break;
    case 'f':
        skip_word(scanner, "false");
        break;
    case 'n':
        skip_word(scanner, "null");
        break;
    default:
        skip_number(scanner);
    }
}

static ksi_token token_since(const ksi_scanner *scanner, const char *start)
{
    return scanner->failed ? (ksi_token){"\"\"", 2}
                           : (ksi_token){start, (size_t)(scanner->at - start)};
}

ksi_token ksi_scan_name(ksi_scanner *scanner)
{
    ksi_scan_peek(scanner);
    const char *start = scanner->at;
    skip_string(scanner);
    ksi_token name = token_since(scanner, start);
    expect(scanner, ':');
    return name;
}

ksi_token ksi_scan_value(ksi_scanner *scanner)
{
    ksi_scan_peek(scanner);
    const char *start = scanner->at;
    skip_value(scanner, 0);
    return token_since(scanner, start);
}

ksi_token ksi_scan_object(ksi_scanner *scanner)
{
    if (!scanner->seen)
        return ksi_scan_value(scanner);
    size_t length = (size_t)(strchrnul(scanner->at, '}') - scanner->at);
    ksi_token *seen = &scanner->seen[ksi_quick_hash(scanner->at, length) % KSI_SCANNER_MEMORY];
    if (seen->length == length + 1 && memcmp(seen->start, scanner->at, seen->length) == 0)
        scanner->at += seen->length;
    else
        *seen = ksi_scan_value(scanner);
    return *seen;
}

ksi_token ksi_next_in_series(const char *at, const char *end)
{
    /* Files that were joined may each have brought a byte-order mark. */
    while (at < end && (is_space(*at) || ksi_bom_length(at, (size_t)(end - at))))
        at += is_space(*at) ? 1 : ksi_bom_length(at, (size_t)(end - at));
    ksi_scanner scanner = {.at = at};
    skip_value(&scanner, 0);
    if (scanner.failed || scanner.at > end) {
        const char *next = memmem(at, (size_t)(end - at), "\n{", 2);
        scanner.at = next ? next : end;
    }
    return (ksi_token){at, (size_t)(scanner.at - at)};
}

static bool copy_number(ksi_token token, char digits[MAX_NUMBER_LENGTH + 1])
{
    if (token.length > MAX_NUMBER_LENGTH)
        return false;
    *(char *)mempcpy(digits, token.start, token.length) = '\0';
    return true;
}

bool ksi_token_real(ksi_token token, double *value)
{
    char digits[MAX_NUMBER_LENGTH + 1];
    return copy_number(token, digits) && ksi_parse_real(digits, value);
}

bool ksi_token_integer(ksi_token token, int64_t *value)
{
    char digits[MAX_NUMBER_LENGTH + 1];
    return copy_number(token, digits) && ksi_parse_integer(digits, value);
}

void ksi_token_decode(ksi_text *text, ksi_token string)
{
    if (!memchr(string.start, '\\', string.length)) {
        ksi_text_add(text, string.start + 1, string.length - 2);
        return;
    }
    json_t *json = parse_string(string);
    if (json)
        ksi_text_add(text, json_string_value(json), json_string_length(json));
    text->failed |= !json;
    json_decref(json);
}

void ksi_token_compact(ksi_text *text, ksi_token value)
{
    const char *run = value.start, *end = value.start + value.length;
    bool in_string = false, has_spaces = false;
    for (const char *space = " \n\r\t"; *space && !has_spaces; space++)
        has_spaces = memchr(value.start, *space, value.length);
    for (const char *at = run; has_spaces && at < end; at++) {
        if (*at == '\\') {
            at++;
        } else if (*at == '"') {
            in_string = !in_string;
        } else if (!in_string && is_space(*at)) {
            if (at > run)
                ksi_text_add(text, run, (size_t)(at - run));
            run = at + 1;
        }
    }
    ksi_text_add(text, run, (size_t)(end - run));
}

void ksi_token_print(ksi_text *text, ksi_token value)
{
    if (*value.start == '"')
        ksi_token_decode(text, value);
    else
        ksi_token_compact(text, value);
}

void ksi_scan_keep_member(ksi_scanner *scanner, ksi_token name, ksi_text *kept)
{
    ksi_text_add(kept, ",", 1);
    ksi_text_add(kept, name.start, name.length);
    ksi_text_add(kept, ":", 1);
    ksi_token_compact(kept, ksi_scan_value(scanner));
}
