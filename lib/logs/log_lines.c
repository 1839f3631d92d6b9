#include "logs/log_lines.h"

#include <string.h>

static const char marker[] = "\"" KSI_TRIAL_LOG_FORMAT "\"";

static const char *find_marker(const char *from, const char *end)
{
    return memmem(from, (size_t)(end - from), marker, strlen(marker));
}

const char *ksi_last_header(const char *data, size_t size)
{
    const char *last = NULL;
    for (const char *at = data; (at = find_marker(at, data + size)); at++)
        last = at;
    return last;
}

bool ksi_is_trial_log(const char *data, size_t size)
{
    const char *found = find_marker(data, data + size);
    if (!found)
        return false;

    /* The marker must be in the first value. A damaged one is taken to end where the next line
     * starts with a brace. */
    ksi_json_cursor cursor = ksi_json_cursor_over("", data, size);
    json_t *first;
    if (ksi_json_next(&cursor, &first) != KS_OK)
        return *cursor.at == '{' && !memmem(cursor.at, (size_t)(found - cursor.at), "\n{", 2);
    json_decref(first);
    return found < cursor.at;
}

bool ksi_is_torn_header(const char *data, size_t size)
{
    static const char start[] = "{\"format\":\"" KSI_TRIAL_LOG_FORMAT "\"";
    size_t same = 0;
    while (same < size && start[same] && data[same] == start[same])
        same++;
    if (!start[same])
        return true;
    for (; same < size; same++)
        if (data[same] != '\0' && data[same] != '\n')
            return false;
    return true;
}

static bool starts_with_line(const char *text, const char *end)
{
    ksi_json_cursor cursor = ksi_json_cursor_over("", text, (size_t)(end - text));
    json_t *json;
    if (ksi_json_next(&cursor, &json) != KS_OK)
        return false;
    const char *format = ksi_json_string_at(json, "format");
    bool is_line = (format && strcmp(format, KSI_TRIAL_LOG_FORMAT) == 0) ||
                   (json_object_get(json, "stop") && json_object_get(json, "winners")) ||
                   (json_object_get(json, "phase") && json_object_get(json, "config"));
    json_decref(json);
    return is_line;
}

/* A killed writer leaves part of a line. A machine that loses power may also leave zeros or stale
 * bytes in place of the last writes, and zeros before later writes that did reach the disk. A
 * header may be lost among those zeros, so the trials after them cannot be used. */
static bool is_crash_damage(const char *damage, const char *end)
{
    for (const char *at = damage + 1; at < end; at++) {
        if (*at == '{' && at[-1] != ':' && starts_with_line(at, end))
            return memchr(damage, '\0', (size_t)(at - damage)) && !find_marker(at, end);
    }
    return true;
}

ks_status ksi_log_next_line(ksi_json_cursor *cursor, json_t **line)
{
    /* Stale bytes may look like a number or a string, and a line is always an object. */
    *line = NULL;
    ks_status status = *cursor->at == '{' ? ksi_json_next(cursor, line) : KS_ERROR_FORMAT;
    if (status != KS_ERROR_FORMAT)
        return status;
    if (is_crash_damage(cursor->at, cursor->end)) {
        cursor->end = cursor->at;
        return KS_OK;
    }
    /* Parsed again for its message, which the search for later lines has replaced. */
    return *cursor->at == '{' ? ksi_json_next(cursor, line) : ksi_json_fail_expected(cursor, "'{'");
}

ks_status ksi_log_whole_size(const char *path, const char *data, size_t *size)
{
    if (*size >= 2 && memcmp(data + *size - 2, "}\n", 2) == 0 && !memchr(data, '\0', *size))
        return KS_OK;
    ksi_json_cursor cursor = ksi_json_cursor_over(path, data, *size);
    while (ksi_json_more(&cursor)) {
        json_t *line;
        KSI_TRY(ksi_log_next_line(&cursor, &line));
        json_decref(line);
    }
    *size = (size_t)(cursor.end - data);
    return KS_OK;
}
