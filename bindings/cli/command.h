/* A subcommand is a table of options and a function. To add one, define a `command` in a file of
 * its own, and list it here, in main.c and in meson.build. */
#pragma once

#include <stdnoreturn.h>

#include <kernelselect/kernelselect.h>

#define COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef struct list {
    const char **items;
    size_t count;
} list;

/* Exactly one of the pointers is set. It says both what the option takes and where that goes. */
typedef struct option {
    const char *name;
    const char *placeholder;
    const char *help;
    bool *flag;
    const char **text;
    list *texts; /* may be given more than once */
    int64_t *integer;
    double *real;
    bool positive; /* numbers are never negative; this refuses 0 too */
} option;

typedef struct command {
    const char *name; /* one word or two */
    const char *synopsis;
    const char *summary; /* NULL hides it */
    const char *details;
    const option *options; /* ends with an empty one; may be NULL */
    size_t least_operands, most_operands;
    int (*run)(list operands);
} command;

extern const command select_command, space_command, check_command, tune_command, replay_command,
    show_command, import_command, merge_command, export_command, diff_command, run_command,
    merge_shards_command, summarize_command, compare_command, race_command, worker_command;

enum { EXIT_USAGE = 2 };

/* Set by --verbose, which every subcommand takes. */
extern bool verbose;

/* Fills the options' targets and gives the operands. For --help, it prints that and exits. */
list parse_arguments(const command *chosen, int count, char **arguments);

/* These write a line to stderr. Failing ends the process with status 1, and misuse with 2. */
void note(const char *format, ...) PRINTF(1);
noreturn void fail(const char *format, ...) PRINTF(1);
noreturn void misuse(const char *format, ...) PRINTF(1);

/* Fails with the library's message, unless the status is KS_OK. */
void must(ks_status status);

/* The same for a call that reads words of the command line, where the fault is one of usage. */
void must_accept(ks_status status);

/* Fails if it is NULL. */
void *allocated(void *memory);
