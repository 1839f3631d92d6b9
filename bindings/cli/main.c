/* kselect, the library's command. It uses nothing but the public API. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"

static const command *const commands[] = {
    &select_command,    &space_command,   &check_command,  &tune_command,
    &replay_command,    &show_command,    &import_command, &merge_command,
    &export_command,    &diff_command,    &run_command,    &merge_shards_command,
    &summarize_command, &compare_command, &race_command,   &worker_command,
};

static void list_commands(FILE *out, const char *prefix)
{
    fputs("usage: kselect COMMAND [ARGUMENT...]\n\n", out);
    for (size_t i = 0; i < COUNT(commands); i++)
        if (commands[i]->summary && strncmp(commands[i]->name, prefix, strlen(prefix)) == 0)
            fprintf(out, "  %-16s%s\n", commands[i]->name, commands[i]->summary);
    if (!*prefix)
        fprintf(out, "  %-16s%s\n", "report",
                "write an HTML page about a tuning run or an experiment");
    fputs("\nFAMILY is gemm, grouped_gemm, layernorm, layernorm_backward, a kernel description,\n"
          "or a kernel in the results file.\n"
          "PROBLEM is like m=4096,n=4096,k=4096,dtype=bf16,layout=nt, or bare sizes: 512x512.\n"
          "Each command takes --help. The exit status is 0, 1 for a failure, 2 for wrong usage.\n",
          out);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* Drops a warning that repeats the one before, as it does in each run of a replay. */
static void forward_log(void *user, ks_log_level level, const char *message)
{
    (void)user;
    static char latest[1024];
    if (level == KS_LOG_WARNING && strcmp(latest, message) == 0)
        return;
    snprintf(latest, sizeof latest, "%s", message);
    note("%s%s", level == KS_LOG_WARNING ? "warning: " : "", message);
}

static int run(const command *chosen, int count, char **arguments)
{
    list operands = parse_arguments(chosen, count, arguments);
    const char *level = getenv("KS_LOG");
    if (!level || !*level)
        ks_set_log(verbose ? KS_LOG_INFO : KS_LOG_WARNING, forward_log, NULL);
    int status = chosen->run(operands);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write the output: %s", strerror(errno));
    return status;
}

/* The Python package draws the page. `arguments` end with NULL, which `count` includes. */
static noreturn void run_report(int count, char **arguments)
{
    char *python[] = {"python3", "-m", "kernelselect"};
    char **line = allocated(calloc(COUNT(python) + (size_t)count, sizeof *line));
    memcpy(line, python, sizeof python);
    memcpy(line + COUNT(python), arguments, (size_t)count * sizeof *line);
    execvp(line[0], line);
    fail("report needs python3, with the package kernelselect[report]: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "", *second = argc > 2 ? argv[2] : "";
    if (strcmp(first, "--version") == 0) {
        printf("kselect %s\n", ks_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(first, "report") == 0)
        run_report(argc, argv + 1);

    bool is_group = false;
    for (size_t i = 0; i < COUNT(commands); i++) {
        const char *name = commands[i]->name;
        size_t length = strcspn(name, " ");
        if (strlen(first) != length || strncmp(first, name, length) != 0)
            continue;
        if (name[length] == '\0')
            return run(commands[i], argc - 2, argv + 2);
        if (strcmp(second, name + length + 1) == 0)
            return run(commands[i], argc - 3, argv + 3);
        is_group = true;
    }

    const char *unknown = is_group ? second : first;
    bool help = asks_for_help(unknown);
    if (!help && *unknown)
        note("there is no command \"%s\"", unknown);
    list_commands(help ? stdout : stderr, is_group ? first : "");
    return help ? EXIT_SUCCESS : EXIT_USAGE;
}
