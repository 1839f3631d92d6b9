/* Hosts in processes of their own. The test's own process must not have opened the driver. */
#pragma once

#include <sys/wait.h>

#include "host.h"
#include "scratch.h"

static inline void in_processes(int count, void (*work)(void))
{
    fflush(stdout);
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            /* Or a failed child would go on to the next test. */
            setenv("CMOCKA_TEST_ABORT", "1", 1);
            open_host_or_skip();
            work();
            host_close();
            _exit(0);
        }
    }
    for (int status; wait(&status) > 0;) {
        if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED) {
            leave_scratch(NULL);
            exit(EXIT_SKIPPED);
        }
        assert_int_equal(status, 0);
    }
}
