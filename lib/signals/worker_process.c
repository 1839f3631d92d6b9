#include "signals/worker_process.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/threads.h"
#include "signals/worker_channel.h"

/* Where kselect lies, seen from the folder of the library or of a program that has it built in. */
static const char *const relative_places[] = {
    "kselect",                   /* a wheel */
    "../bin/kselect",            /* a prefix */
    "../../bin/kselect",         /* a prefix with lib/x86_64-linux-gnu */
    "../bindings/cli/kselect",   /* a build tree */
    "../../bindings/cli/kselect" /* the same, from its tests */
};

static bool find_own_folder(char folder[PATH_MAX])
{
    Dl_info info;
    struct link_map *object;
    if (!dladdr1(relative_places, &info, (void **)&object, RTLD_DL_LINKMAP) ||
        !realpath(*object->l_name ? object->l_name : "/proc/self/exe", folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

ks_status ksi_process_find_program(const char *wanted, char **program)
{
    char folder[PATH_MAX], path[PATH_MAX + 64];
    wanted = wanted && *wanted ? wanted : secure_getenv("KS_WORKER");
    if (wanted && *wanted) /* absolute, so that it can be started again from another directory */
        return ksi_copy_string(strchr(wanted, '/') && realpath(wanted, path) ? path : wanted,
                               program);

    if (realpath("/proc/self/exe", path) && strcmp(strrchr(path, '/'), "/kselect") == 0)
        return ksi_copy_string(path, program);
    for (size_t i = 0; i < KSI_COUNT(relative_places) && find_own_folder(folder); i++) {
        struct stat info;
        snprintf(path, sizeof path, "%s/%s", folder, relative_places[i]);
        if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0)
            return ksi_copy_string(path, program);
    }
    return ksi_copy_string("kselect", program);
}

/* A kernel's printf must not end up in the host's output. Gives an errno. */
static int arrange_descriptors(posix_spawn_file_actions_t *actions, int socket)
{
    int error = posix_spawn_file_actions_adddup2(actions, socket, KSI_WORKER_DESCRIPTOR);
    for (int descriptor = STDIN_FILENO; !error && descriptor <= STDOUT_FILENO; descriptor++)
        error = posix_spawn_file_actions_addopen(actions, descriptor, "/dev/null", O_RDWR, 0);
#if __GLIBC_PREREQ(2, 34)
    if (!error)
        error = posix_spawn_file_actions_addclosefrom_np(actions, KSI_WORKER_DESCRIPTOR + 1);
#endif
    return error;
}

/* In a session of its own, so that Ctrl-C reaches the host alone, and is not taken for a fault. */
static int spawn(const char *program, int socket, pid_t *id)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    char *const arguments[] = {(char *)program, "worker", NULL};
    int error = arrange_descriptors(&actions, socket);
    if (!error)
        error = posix_spawnp(id, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

ks_status ksi_process_start(ksi_process *process, const char *program)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return ksi_fail_errno("make a socket for", program);
    pid_t id = 0;
    int error = spawn(program, sockets[1], &id);
    close(sockets[1]);
    if (error) {
        close(sockets[0]);
        errno = error;
        if (ksi_fail_errno("start the worker", program) == KS_ERROR_MEMORY)
            return KS_ERROR_MEMORY;
        return ksi_fail(KS_ERROR_UNAVAILABLE, "%s; name kselect's path in `worker` or KS_WORKER",
                        ks_last_error());
    }
    *process = (ksi_process){.id = id, .socket = sockets[0], .fork_depth = ksi_fork_depth};
    return KS_OK;
}

bool ksi_process_is_running(const ksi_process *process)
{
    return process->id && process->fork_depth == ksi_fork_depth &&
           poll(&(struct pollfd){process->socket, POLLRDHUP, 0}, 1, 0) <= 0;
}

void ksi_process_end(ksi_process *process)
{
    if (!process->id)
        return;

    /* A host that reaps every child may have freed the id for another process. */
    int status = 0;
    pid_t reaped = waitpid(process->id, &status, WNOHANG);
    if (reaped == 0) {
        kill(process->id, SIGKILL);
        do
            reaped = waitpid(process->id, &status, 0);
        while (reaped < 0 && errno == EINTR);
    }
    close(process->socket);
    process->id = 0;
    if (reaped < 0)
        snprintf(process->fate, sizeof process->fate, "ended");
    else if (WIFSIGNALED(status))
        snprintf(process->fate, sizeof process->fate, "was killed by signal %d", WTERMSIG(status));
    else
        snprintf(process->fate, sizeof process->fate, "exited with status %d", WEXITSTATUS(status));
}
