#include <signal.h>
#include <stdlib.h>

#include "command.h"

enum { SOCKET_DESCRIPTOR = 3 };

static int run(list operands)
{
    (void)operands;
    signal(SIGINT, SIG_IGN); /* Ctrl-C is for the host, which then ends its worker in good order */
    must(ks_worker_serve(SOCKET_DESCRIPTOR));
    return EXIT_SUCCESS;
}

const command worker_command = {
    .name = "worker",
    .synopsis = "",
    .details = "Measures candidates for the process that started it, over a socket on descriptor\n"
               "3. The library runs this; it is of no use by hand.",
    .run = run,
};
