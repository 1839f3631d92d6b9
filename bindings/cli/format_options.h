/* The options --format and --json. */
#pragma once

#include "inputs.h"

typedef struct format_options {
    const char *name;
    bool json;
} format_options;

/* clang-format off */
#define FORMAT_OPTIONS(of)                                                                         \
    {"format", "NAME", "table (the default), markdown, csv or json", .text = &(of).name},        \
    JSON_OPTION(&(of).json)
/* clang-format on */

ks_format chosen_format(format_options given);

/* The same, where only the formats of FORMAT_OPTIONS will do. */
ks_format chosen_table_format(format_options given);
