/* Finding, starting and ending a `kselect worker`. */
#pragma once

#include <sys/types.h>

#include "base/status.h"

/* Starts as {0}: not running. */
typedef struct ksi_process {
    pid_t id;
    int socket;
    unsigned fork_depth; /* a forked child leaves its parent's worker alone, and starts its own */
    char fate[64];       /* how the last one ended, such as "was killed by signal 11" */
} ksi_process;

/* `wanted`, else $KS_WORKER, else the kselect that came with this library, else a bare name to be
 * looked up on the PATH. */
ks_status ksi_process_find_program(const char *wanted, char **program);

ks_status ksi_process_start(ksi_process *process, const char *program);

/* False also if it has died while it had nothing to do. */
bool ksi_process_is_running(const ksi_process *process);

/* Kills it if need be, and reaps it. */
void ksi_process_end(ksi_process *process);
