#include "progress.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "output.h"
#include "status_line.h"

enum { BAR_WIDTH = 24 };

static const ks_run *_Atomic running; /* known from its first trial on */

static void draw_bar(const ks_run *run)
{
    const ks_run_info *info = ks_run_get_info(run);
    char bar[BAR_WIDTH + 1] = "", best[48] = "", line[160];
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i + 0.5 < info->progress * BAR_WIDTH ? '#' : '.';
    if (ks_run_problem_count(run) == 1 && ks_run_best(run, 0))
        snprintf(best, sizeof best, ", best %.2f us", ks_trial_time_us(ks_run_best(run, 0)));
    snprintf(line, sizeof line, "[%s] %3.0f%%  %.0f s, %zu tried, %lld failed%s", bar,
             100 * info->progress, info->seconds, ks_run_trial_count(run),
             (long long)info->failures, best);
    draw_status_line(line);
}

static void print_trial(const ks_trial *trial)
{
    erase_status_line();
    print_problem(stderr, ks_trial_problem(trial));
    fputs("  ", stderr);
    print_config(stderr, ks_trial_config(trial));
    if (ks_trial_outcome(trial) == KS_OUTCOME_OK)
        fprintf(stderr, "  %.2f us  %s\n", ks_trial_time_us(trial), ks_trial_reason(trial));
    else
        fprintf(stderr, "  %s: %s\n", ks_outcome_name(ks_trial_outcome(trial)),
                ks_trial_failure(trial));
}

static bool report(void *user, const ks_run *run, const ks_trial *trial)
{
    (void)user;
    running = run;
    if (verbose)
        print_trial(trial);
    if (isatty(STDERR_FILENO))
        draw_bar(run);
    return true;
}

static void interrupt(int signal_number)
{
    const ks_run *run = running;
    if (run) {
        ks_run_cancel(run); /* NOLINT(bugprone-signal-handler): it is signal-safe */
    } else {
        signal(signal_number, SIG_DFL); /* there is nothing to keep */
        raise(signal_number);
    }
}

/* Unlike SIG_IGN, a handler ends a wait for the results file's lock. */
static void do_nothing(int signal_number)
{
    (void)signal_number;
}

ks_status tune_with_progress(ks_collector *collector, ks_tune_options options, ks_run **run)
{
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* under nohup it stays ignored */
        sigaction(SIGHUP, &action, NULL);
    action.sa_flags |= SA_RESETHAND; /* so that a second Ctrl-C ends the process at once */
    sigaction(SIGINT, &action, NULL);

    if (isatty(STDERR_FILENO))
        draw_status_line("compiling...");
    options.progress = report;
    ks_status status = ks_tune(collector, &options, run);
    running = NULL;
    signal(SIGINT, do_nothing); /* only the save remains */
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    erase_status_line();
    return status;
}
