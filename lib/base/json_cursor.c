#include "base/json_cursor.h"

#include <string.h>

#include "base/file.h"

ksi_json_cursor ksi_json_cursor_over(const char *name, const char *text, size_t size)
{
    return (ksi_json_cursor){name, text, text, text + size};
}

bool ksi_json_more(ksi_json_cursor *cursor)
{
    while (cursor->at < cursor->end) {
        /* Files that were joined may each have brought a byte-order mark. */
        size_t blank = *cursor->at && strchr(" \t\r\n", *cursor->at)
                           ? 1
                           : ksi_bom_length(cursor->at, (size_t)(cursor->end - cursor->at));
        if (blank == 0)
            return true;
        cursor->at += blank;
    }
    return false;
}

ks_status ksi_json_next(ksi_json_cursor *cursor, json_t **value)
{
    ksi_json_more(cursor);
    size_t size = (size_t)(cursor->end - cursor->at);
    KSI_TRY(ksi_json_parse_first(cursor->start, cursor->at, &size, cursor->name, value));
    cursor->at += size;
    return KS_OK;
}

bool ksi_json_accept(ksi_json_cursor *cursor, char mark)
{
    bool found = ksi_json_more(cursor) && *cursor->at == mark;
    cursor->at += found;
    return found;
}

ks_status ksi_json_fail_expected(const ksi_json_cursor *cursor, const char *what)
{
    return ksi_fail(KS_ERROR_FORMAT, "%s:%zu: %s expected%s", cursor->name,
                    ksi_line_of(cursor->start, cursor->at), what,
                    cursor->at == cursor->end ? " near end of file" : "");
}
