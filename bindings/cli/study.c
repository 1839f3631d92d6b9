#include "study.h"

#include <stdio.h>
#include <unistd.h>

#include "status_line.h"

bool show_step(void *user, size_t done, size_t total, const char *task)
{
    static size_t shown = SIZE_MAX;
    (void)user;
    if (done == shown)
        return true;
    shown = done;
    char line[320];
    snprintf(line, sizeof line, "[%zu/%zu] %s", done + 1, total, task);
    if (verbose)
        note("%s", line);
    else if (isatty(STDERR_FILENO))
        draw_status_line(line);
    return true;
}

void print_text(ks_status status, char **text)
{
    erase_status_line();
    must(status);
    fputs(*text, stdout);
    ks_text_release(*text);
}
