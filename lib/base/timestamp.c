#include "base/timestamp.h"

#include <time.h>

enum { MICROSECONDS = 1000 * 1000 };

bool ksi_parse_timestamp(const char *text, int64_t *microseconds)
{
    struct tm time = {0};
    const char *at = strptime(text, "%Y-%m-%d", &time);
    if (at)
        at = strptime(at + (*at == 'T'), " %H:%M:%S", &time);
    *microseconds = 0;
    if (at && *at == '.')
        for (int64_t unit = MICROSECONDS / 10; *++at >= '0' && *at <= '9'; unit /= 10)
            *microseconds += (*at - '0') * unit;
    if (!at || !(at = strptime(at, "%z", &time)) || *at)
        return false;
    long zone_offset = time.tm_gmtoff; /* timegm() clears it */
    *microseconds += (timegm(&time) - zone_offset) * MICROSECONDS;
    return true;
}

void ksi_print_timestamp(ksi_text *text, int64_t microseconds)
{
    int64_t fraction = (microseconds % MICROSECONDS + MICROSECONDS) % MICROSECONDS;
    time_t seconds = (microseconds - fraction) / MICROSECONDS;
    struct tm time = {0};
    gmtime_r(&seconds, &time);
    ksi_text_printf(text, "%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", time.tm_year + 1900,
                    time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec,
                    (int)fraction);
}
