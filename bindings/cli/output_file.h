/* What --output writes. */
#pragma once

#include "command.h"

/* clang-format off */
#define OUTPUT_OPTION(path) {"output", "FILE", "default: stdout", .text = (path)}
/* clang-format on */

/* To stdout if `path` is NULL. A file is replaced whole or not at all, and never if it is one of
 * `sources` or holds measurements that `text` lacks. */
void write_output(const char *path, list sources, const char *text);
