#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "families/builtin.h"
#include "model/config.h"
#include "model/space.h"
#include "results/results.h"
#include "runtime.h"

ks_gemm_args random_product(uint64_t *seed)
{
    ks_gemm_args args = {KS_GEMM_ARGS_INIT, .dtype = KS_BF16, .layout = KS_LAYOUT_NT};
    args.m = (int64_t)exp2(13 * ksi_random_real(seed));
    args.n = 64 * (int64_t)exp2(3 + 5 * ksi_random_real(seed));
    args.k = 64 * (int64_t)exp2(3 + 5 * ksi_random_real(seed));
    return args;
}

/* Each leader is the best of a few draws, so that neighbours' differ as tuned ones do. */
static ksi_leader draw_leader(const ks_space *space, const ks_device *device,
                              const ks_problem *problem, uint64_t *seed)
{
    enum { DISTINCT = 500, DRAWS = 16 };
    ksi_leader best = {.time_us = INFINITY, .spread = 0.01};
    for (int draw = 0; draw < DRAWS || isinf(best.time_us); draw++) {
        ks_config config = ksi_space_at(space, ksi_mix(ksi_random(seed) % DISTINCT) % space->count);
        if (ksi_config_why_illegal(device, problem, &config))
            continue;
        double time_us = problem->family->ops->estimate_us(device, problem, &config);
        if (time_us < best.time_us) {
            best.config = config;
            best.time_us = time_us;
        }
    }
    return best;
}

void write_made_up_results(const char *path, const ks_device *device, int count)
{
    ks_results *results;
    ks_problem *sample;
    ks_space *space;
    MUST(ks_results_open(&(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = path}, &results));
    MUST(ks_problem_parse(ksi_gemm_family(), "512x4096x4096,dtype=bf16,layout=nt", &sample));
    MUST(ks_space_create(device, sample, &space));

    uint64_t seed = 1;
    for (int i = 0; i < count; i++) {
        ksi_leader leaders[KSI_MAX_LEADERS];
        ksi_record record = {.source_hash = sample->family->source_hash,
                             .gpu = device->name,
                             .capability = device->info.capability,
                             .sm_count = device->info.sm_count,
                             .method = {"made-up", .driver_version = 13000, .nvrtc_version = 13000},
                             .measured_at = (int64_t)time(NULL) * 1000000 + i,
                             .leaders = leaders,
                             .leader_count = KSI_MAX_LEADERS};
        ks_gemm_args args = random_product(&seed);
        gemm_call settled;
        args.batch = 1 + i / 2000; /* keeps repeats rare */
        MUST(ksi_gemm_settle(&args, false, &settled, &record.problem));
        for (size_t j = 0; j < KSI_MAX_LEADERS; j++)
            leaders[j] = draw_leader(space, device, &record.problem, &seed);
        MUST(ksi_results_add(results, &record));
    }
    MUST(ks_results_save(results));
    ks_space_release(space);
    ks_problem_release(sample);
    ks_results_release(results);
}

double megabytes(const char *field)
{
    char line[256];
    double kibibytes = NAN;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtod(line + strlen(field), NULL);
    if (status)
        fclose(status);
    return kibibytes * 1024 / 1e6;
}

void in_new_process(void (*work)(const char *path), const char *path)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        work(path);
        exit(0);
    }
    int status;
    if (waitpid(child, &status, 0) != child || status != 0)
        exit(1);
}
