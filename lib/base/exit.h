/* exit() runs the destructors of NVIDIA's libraries, and a thread that is still inside one of them
 * then crashes. So the process waits for such threads first, for up to five seconds. */
#pragma once

#include "base/status.h"

/* Around such work; they nest. KS_ERROR_CANCELLED, with nothing to undo, once the process exits. */
ks_status ksi_delay_exit(void);
void ksi_allow_exit(void);

/* Long work looks at this, and gives up. */
bool ksi_is_exiting(void);

/* Moves the wait ahead of the exit handlers that a library has just registered. */
void ksi_wait_before_latest_exit_handlers(void);
