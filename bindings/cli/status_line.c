#include "status_line.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static atomic_bool is_shown;

void erase_status_line(void)
{
    if (atomic_exchange(&is_shown, false))
        fputs("\r\033[K", stderr);
}

void draw_status_line(const char *line)
{
    /* A line that wrapped could not be erased. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", window.ws_col > 0 ? window.ws_col - 1 : 79, line);
    is_shown = true;
}
