/* Checks and times what a plan lists, on this machine's GPU.
 *
 *     measure FAMILY SECONDS NEW-LOG <plan
 *
 * It writes a trial log with nothing in it but the times. It begins no problem after SECONDS. */
#include <math.h>
#include <unistd.h>

#include "base/numbers.h"
#include "logs/trial_log.h"
#include "model/config.h"
#include "model/problem.h"
#include "plan_file.h"

enum { SAMPLES = 3, DIGITS = 4 };

/* The fit gives little weight to what is this much slower than the best, so one sample will do. */
static const double clearly_slower = 1.2;

static FILE *begin_log(const char *path, const plan *p)
{
    const ks_collector *collector = p->collector;
    ks_problem *problems = allocate(p->count, sizeof *problems);
    double *weights = allocate(p->count, sizeof *weights);
    for (size_t i = 0; i < p->count; i++) {
        problems[i] = p->items[i].problem;
        weights[i] = 1;
    }
    const ksi_run_header header = {
        .family = collector->family,
        .source_hash = collector->source_hash,
        .device = collector->device,
        .method = &collector->method,
        .strategy = "fitting",
        .budget = &(ks_budget){KS_BUDGET_INIT, .benchmarks = (int64_t)p->config_count,
                               .compiles = INT64_MAX, .seconds = INFINITY},
        .problems = problems,
        .weights = weights,
        .problem_count = p->count,
    };
    ksi_trial_log *log;
    ksi_recording *earlier;
    must(ksi_trial_log_open(path, &header, &log, &earlier));
    ksi_trial_log_close(log);
    ksi_recording_release(earlier);
    free(problems);
    free(weights);
    FILE *file = fopen(path, "a");
    if (!file)
        DIE("cannot append to %s", path);
    return file;
}

static void write_trial(FILE *log, const ks_trial *trial)
{
    json_t *line = json_pack("{so so ss sf ss}", "problem", ksi_problem_to_json(&trial->problem),
                             "config", ksi_config_to_json(&trial->config), "outcome", "ok",
                             "time_us", trial->time_us, "phase", "search");
    json_dumpf(line, log, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
    fputc('\n', log);
    json_decref(line);
}

/* Gives how many failed. Every legal configuration must work, so each of those is a bug. */
static size_t time_problem(ks_collector *collector, const planned_problem *planned, FILE *log)
{
    size_t failures = 0;
    double best_us = INFINITY;
    for (size_t i = 0; i < planned->count; i++) {
        ks_trial *trial;
        must(ksi_trial_create(&planned->problem, &planned->configs[i], &trial));
        must(ksi_collector_benchmark(collector, trial, clearly_slower * best_us));
        if (trial->outcome == KS_OUTCOME_OK) {
            best_us = fmin(best_us, trial->time_us);
            write_trial(log, trial);
        } else {
            failures++;
            report_failure(trial);
        }
        ks_trial_release(trial);
    }
    fflush(log);
    return failures;
}

int main(int argc, char **argv)
{
    double seconds, started = ksi_now();
    if (argc != 4 || !ksi_parse_real(argv[2], &seconds))
        DIE("usage: measure FAMILY SECONDS NEW-LOG <plan");
    if (access(argv[3], F_OK) == 0)
        DIE("%s exists already", argv[3]);
    plan p;
    open_plan(argv[1], SAMPLES, &p);
    FILE *log = begin_log(argv[3], &p);
    size_t done = 0, failures = 0;
    while (done < p.count && ksi_now() < started + seconds)
        failures += time_problem(p.collector, &p.items[done++], log);
    if (ferror(log) || fclose(log) != 0)
        DIE("cannot write %s", argv[3]);
    fprintf(stderr, "%s: %zu of %zu problems in %.1f s; %zu configurations failed\n", argv[1], done,
            p.count, ksi_now() - started, failures);
    close_plan(&p);
    return failures > 0;
}
