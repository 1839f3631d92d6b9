#include "command.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "status_line.h"

bool verbose;
static bool wants_help;
static const command *current;

static const option common_options[] = {
    {"verbose", NULL, "say what is being done", .flag = &verbose},
    {"help", NULL, "show this text", .flag = &wants_help},
    {0},
};

static void say(const char *format, va_list arguments)
{
    flockfile(stderr);
    erase_status_line();
    fputs("kselect: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

/* Not exit(), which would wait for the compiles that are still running. */
static noreturn void leave(int status)
{
    fflush(stdout);
    _Exit(status);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    leave(EXIT_FAILURE);
}

void misuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    if (current)
        fprintf(stderr, "usage: kselect %s %s\n", current->name, current->synopsis);
    fprintf(stderr, "Add --help for more.\n");
    leave(EXIT_USAGE);
}

void must(ks_status status)
{
    if (status != KS_OK)
        fail("%s", ks_last_error());
}

void must_accept(ks_status status)
{
    if (status == KS_ERROR_ARGUMENT)
        misuse("%s", ks_last_error());
    must(status);
}

void *allocated(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

static void print_options(const option *options)
{
    enum { HELP_COLUMN = 24 };
    for (const option *each = options; each && each->name; each++) {
        int width = printf("  --%s %s", each->name, each->placeholder ? each->placeholder : "");
        printf("%*s", HELP_COLUMN - width, "");
        for (const char *letter = each->help; *letter; letter++)
            printf("%c%*s", *letter, *letter == '\n' ? HELP_COLUMN : 0, "");
        puts(each->texts ? "; may be repeated" : "");
    }
}

static const option *find_option(const option *options, const char *name, size_t length)
{
    for (const option *each = options; each && each->name; each++)
        if (strlen(each->name) == length && strncmp(each->name, name, length) == 0)
            return each;
    return NULL;
}

static void append(list *to, const char *item)
{
    to->items = allocated(reallocarray(to->items, to->count + 1, sizeof *to->items));
    to->items[to->count++] = item;
}

static void store_number(const option *given, const char *value)
{
    char *end;
    double number = strtod(value, &end);
    bool valid = end != value && *end == '\0' && number >= 0 && number < 0x1p53;
    if (!valid || (given->positive && number == 0) || (given->integer && number != trunc(number)))
        misuse("--%s takes a %s %s, not \"%s\"", given->name,
               given->integer ? "whole number" : "number", given->positive ? "above 0" : "from 0",
               value);
    if (given->integer)
        *given->integer = (int64_t)number;
    else
        *given->real = number;
}

/* Reads the option at arguments[0], and says whether its value was the next argument. Unlike
 * getopt_long() it takes no abbreviations, which a new option could make ambiguous. */
static bool read_option(char **arguments)
{
    const char *word = strcmp(arguments[0], "-h") == 0 ? "--help" : arguments[0];
    size_t length = strcspn(word, "=");
    const option *given = NULL;
    if (word[1] == '-' && !(given = find_option(current->options, word + 2, length - 2)))
        given = find_option(common_options, word + 2, length - 2);
    if (!given)
        misuse("%s has no option %.*s", current->name, (int)length, word);

    bool attached = word[length] == '=';
    if (given->flag) {
        if (attached)
            misuse("--%s takes no value", given->name);
        *given->flag = true;
        return false;
    }
    const char *value = attached ? word + length + 1 : arguments[1];
    if (!value || *value == '\0' || (!attached && strncmp(value, "--", 2) == 0))
        misuse("--%s needs its %s", given->name, given->placeholder);
    if (given->text)
        *given->text = value;
    else if (given->texts)
        append(given->texts, value);
    else
        store_number(given, value);
    return !attached;
}

list parse_arguments(const command *chosen, int count, char **arguments)
{
    static list operands;
    bool options_ended = false;
    current = chosen;
    for (int i = 0; i < count; i++) {
        if (options_ended || arguments[i][0] != '-')
            append(&operands, arguments[i]);
        else if (strcmp(arguments[i], "--") == 0)
            options_ended = true;
        else
            i += read_option(arguments + i);
    }
    if (wants_help) {
        printf("usage: kselect %s %s\n\n%s\n\n", chosen->name, chosen->synopsis, chosen->details);
        print_options(chosen->options);
        print_options(common_options);
        leave(EXIT_SUCCESS);
    }
    if (operands.count < chosen->least_operands)
        misuse("%s needs more arguments", chosen->name);
    if (operands.count > chosen->most_operands)
        misuse("\"%s\" is one argument too many", operands.items[chosen->most_operands]);
    return operands;
}
