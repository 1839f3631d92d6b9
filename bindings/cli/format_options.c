#include "format_options.h"

#include <strings.h>

ks_format chosen_format(format_options given)
{
    static const char *const names[] = {
        [KS_FORMAT_TABLE] = "table",
        [KS_FORMAT_JSON] = "json",
        [KS_FORMAT_CSV] = "csv",
        [KS_FORMAT_MARKDOWN] = "markdown",
        [KS_FORMAT_C_HEADER] = "header",
        [KS_FORMAT_T4_RESULTS] = "t4",
        [KS_FORMAT_T4_METADATA] = "t4-metadata",
        [KS_FORMAT_KERNEL_TUNER_CACHE] = "kernel-tuner",
    };
    if (!given.name)
        return given.json ? KS_FORMAT_JSON : KS_FORMAT_TABLE;
    if (given.json && strcasecmp(given.name, "json") != 0)
        misuse("give --json or --format %s, not both", given.name);
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcasecmp(given.name, names[i]) == 0)
            return (ks_format)i;
    misuse("there is no format \"%s\"; use table, json, csv, markdown, header, t4, t4-metadata or "
           "kernel-tuner",
           given.name);
}

ks_format chosen_table_format(format_options given)
{
    ks_format format = chosen_format(given);
    if (format > KS_FORMAT_MARKDOWN)
        misuse("%s is a format of results; use table, markdown, csv or json", given.name);
    return format;
}
