/* The worker process, with no GPU. This program is its own worker, and serves a stand-in source
 * whose candidates misbehave as their parameter `flaw` says. */
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/numbers.h"
#include "described.h"
#include "signals/collector.h"
#include "signals/worker_channel.h"

static bool has_flaw(const ks_trial *trial, const char *flaw)
{
    return strcmp(ks_config_value(&trial->config, "flaw")->string, flaw) == 0;
}

static int compiled_count;
static bool gpu_is_lost;

static ks_status fake_compile(ksi_source *source, ks_trial *const *trials, size_t count,
                              const ksi_compile_limits *limits, size_t *done, int64_t *compiles)
{
    (void)source, (void)limits;
    for (*done = 0; *done < count; ++*done, ++*compiles, compiled_count++) {
        if (has_flaw(trials[*done], "kills_compiler"))
            raise(SIGKILL);
        if (has_flaw(trials[*done], "compiles_forever"))
            sleep(600);
    }
    return KS_OK;
}

static ks_status fake_prepare(ksi_source *source, ks_trial *const *trials, size_t count)
{
    (void)source, (void)count;
    if (has_flaw(trials[0], "slow_reference"))
        usleep(1500 * 1000);
    return has_flaw(trials[0], "bad_reference") ? ksi_fail(KS_ERROR_DEVICE_LOST, "trap") : KS_OK;
}

static ks_status fake_benchmark(ksi_source *source, ks_trial *trial, double give_up_us,
                                const ksi_watch *watch)
{
    (void)source, (void)give_up_us;
    if (gpu_is_lost)
        return ksi_fail(KS_ERROR_DEVICE_LOST, "the GPU is lost");
    if (has_flaw(trial, "crashes"))
        raise(SIGKILL);
    if (has_flaw(trial, "hangs"))
        sleep(600);
    if ((gpu_is_lost = has_flaw(trial, "faults")))
        return ksi_trial_fail(trial, KS_OUTCOME_FAULTED, "illegal address");

    ksi_test test = {0};
    KSI_TRY(trial->problem.family->ops->test(&trial->problem, &test));
    KSI_TRY(watch->before(watch->user, trial));
    trial->time_us = 5;
    KSI_TRY(ks_trial_set_signal(trial, "process", getpid()));
    KSI_TRY(ks_trial_set_signal(trial, "compiled", compiled_count));
    KSI_TRY(ks_trial_set_signal(trial, "last_byte", ((const uint8_t *)test.buffers[0].data)[2]));
    return watch->after(watch->user, trial);
}

static ks_status fake_race(ksi_source *source, ks_trial *const *trials, size_t count,
                           const ksi_watch *watch)
{
    for (size_t i = 0; i < count; i++) {
        KSI_TRY(fake_benchmark(source, trials[i], INFINITY, watch));
        KSI_TRY(ks_trial_set_signal(trials[i], "racers", (double)count));
    }
    return KS_OK;
}

static void fake_destroy(ksi_source *source)
{
    (void)source;
}

static ks_status fake_create(const ks_family *family, const ks_device *device,
                             const ks_collector_options *options, ksi_source **source)
{
    (void)family, (void)device, (void)options;
    static const ksi_source_ops ops = {.compile = fake_compile,
                                       .prepare = fake_prepare,
                                       .benchmark = fake_benchmark,
                                       .race = fake_race,
                                       .destroy = fake_destroy};
    static ksi_source fake = {&ops, .method.name = "fake", .batch = 4};
    *source = &fake;
    return KS_OK;
}

static const char json[] = JSON({"name": "k", "kernel": {"source": ""},
    "parameters": {"flaw": ["none", "faults", "crashes", "hangs", "kills_compiler",
        "compiles_forever", "slow_reference", "bad_reference"]},
    "arguments": [{"name": "x", "kind": "input", "dtype": "u8", "data": [0, 128, 255]}]});

static ks_device *device;
static ks_problem *problem;
static ks_collector *collector;

static ks_status open_collector(const ks_family *family, const char *worker)
{
    return ks_collector_create(family, device,
                               &(ks_collector_options){KS_COLLECTOR_OPTIONS_INIT, .worker = worker,
                                                       .time_limit_seconds = 1, .isolate = true},
                               &collector);
}

static int set_up(void **state)
{
    (void)state;
    problem = described_problem(json, NULL);
    return open_collector(problem->family, "/proc/self/exe") == KS_OK ? 0 : -1;
}

/* Fails if a worker is left, dead or alive. */
static int tear_down(void **state)
{
    (void)state;
    ks_collector_release(collector);
    ks_problem_release(problem);
    return waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD ? 0 : -1;
}

static ks_config flawed(const char *flaw)
{
    int index = ksi_parameter_find_value(problem->family->parameters, &(ks_value)KSI_STRING(flaw));
    return (ks_config){problem->family, {(uint16_t)index}};
}

/* Gives the signal. */
static double assert_benchmark(const char *flaw, ks_outcome outcome, const char *cause,
                               const char *signal)
{
    ks_config config = flawed(flaw);
    ks_trial *trial;
    assert_ok(ks_collector_benchmark(collector, problem, &config, &trial));
    assert_contains(ks_trial_failure(trial), cause);
    assert_string_equal(ks_outcome_name(trial->outcome), ks_outcome_name(outcome));
    double value = ks_trial_signal(trial, signal);
    ks_trial_release(trial);
    return value;
}

static pid_t worker_now(void)
{
    return (pid_t)assert_benchmark("none", KS_OUTCOME_OK, "", "process");
}

TEST(one_worker_serves_until_a_candidate_takes_it_down)
{
    pid_t first = worker_now();
    assert_true(first != getpid() && first == worker_now());
    assert_string_equal(collector->method.name, "fake");
    assert_benchmark("faults", KS_OUTCOME_FAULTED, "illegal address", NULL);
    assert_true(worker_now() != first);
    assert_benchmark("crashes", KS_OUTCOME_FAULTED, "killed by signal 9", NULL);
    assert_benchmark("hangs", KS_OUTCOME_TIMED_OUT, "time limit of 1 s", NULL);
    assert_true(assert_benchmark("none", KS_OUTCOME_OK, "", "last_byte") == 255);
}

TEST(a_worker_that_dies_while_idle_costs_no_candidate)
{
    pid_t first = worker_now();
    siginfo_t info;
    assert_int_equal(kill(first, SIGKILL), 0);
    assert_int_equal(waitid(P_PID, (id_t)first, &info, WEXITED | WNOWAIT), 0);
    assert_true(worker_now() != first);
}

TEST(a_hung_worker_does_not_outlive_its_host)
{
    ks_collector_release(collector);
    collector = NULL;
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0); /* the orphan comes to us */
    pid_t host = fork();
    if (host == 0) {
        ks_config config = flawed("hangs");
        ks_trial *trial;
        if (open_collector(problem->family, "/proc/self/exe") == KS_OK) {
            ualarm(700 * 1000, 0);
            ks_collector_benchmark(collector, problem, &config, &trial);
        }
        _exit(1);
    }
    int status;
    assert_true(waitpid(host, &status, 0) == host && WTERMSIG(status) == SIGALRM);
    assert_true(wait(&status) > 0 && WTERMSIG(status) == SIGKILL);
}

TEST(the_reference_is_not_held_against_a_candidate)
{
    assert_benchmark("slow_reference", KS_OUTCOME_OK, "", NULL);
    ks_config config = flawed("bad_reference");
    ks_trial *trial;
    assert_fails(ks_collector_benchmark(collector, problem, &config, &trial), KS_ERROR_CUDA,
                 "reference");
}

static ks_status observe(void *user, ks_trial *trial)
{
    if (++*(int *)user == 1)
        usleep(1200 * 1000); /* longer than the candidate's limit */
    return *(int *)user == 2 ? KS_ERROR_CANCELLED
                             : ks_trial_set_signal(trial, "observer", getpid());
}

TEST(observers_run_in_the_host_and_off_the_clock)
{
    int calls = 0;
    assert_ok(ks_collector_observe(
        collector, &(ks_observer){KS_OBSERVER_INIT, .after = observe, .user = &calls}));
    assert_true(assert_benchmark("none", KS_OUTCOME_OK, "", "observer") == getpid());
    ks_config config = flawed("none");
    ks_trial *trial;
    assert_fails(ks_collector_benchmark(collector, problem, &config, &trial), KS_ERROR_CANCELLED,
                 "observer");
    assert_benchmark("none", KS_OUTCOME_OK, "", NULL);
}

TEST(a_race_goes_on_without_its_culprits)
{
    const ks_config configs[] = {flawed("none"), flawed("faults"), flawed("kills_compiler"),
                                 flawed("crashes"), flawed("none")};
    const ks_outcome outcomes[] = {KS_OUTCOME_OK, KS_OUTCOME_FAULTED, KS_OUTCOME_COMPILE_FAILED,
                                   KS_OUTCOME_FAULTED, KS_OUTCOME_OK};
    const ks_config *entrants[] = {&configs[0], &configs[1], &configs[2], &configs[3], &configs[4]};
    ks_trial *trials[KSI_COUNT(configs)];
    assert_ok(ks_collector_race(collector, problem, entrants, KSI_COUNT(configs), trials));
    for (size_t i = 0; i < KSI_COUNT(configs); i++) {
        assert_int_equal(trials[i]->outcome, outcomes[i]);
        assert_true(outcomes[i] != KS_OUTCOME_OK || ks_trial_signal(trials[i], "racers") == 2);
        ks_trial_release(trials[i]);
    }
}

TEST(a_new_worker_gets_the_batch_back_in_one_go)
{
    const ks_config configs[] = {flawed("faults"), flawed("none"), flawed("none")};
    ks_trial *trials[KSI_COUNT(configs)];
    for (size_t i = 0; i < KSI_COUNT(configs); i++)
        assert_ok(ksi_trial_create(problem, &configs[i], &trials[i]));
    size_t done;
    int64_t compiles = 0;
    assert_ok(ksi_collector_compile(collector, trials, 3,
                                    &(ksi_compile_limits){INFINITY, .most = 9}, &done, &compiles));
    assert_true(done == 3 && compiles == 3);
    assert_ok(ksi_collector_benchmark(collector, trials[0], INFINITY));
    assert_ok(ksi_collector_benchmark(collector, trials[1], INFINITY));
    assert_true(ks_trial_signal(trials[1], "compiled") == 3);
    for (size_t i = 0; i < KSI_COUNT(configs); i++)
        ks_trial_release(trials[i]);
}

TEST(cancelling_ends_a_compile)
{
    ks_config config = flawed("compiles_forever");
    ks_trial *trial;
    atomic_bool cancelled = true;
    size_t done;
    int64_t compiles = 0;
    assert_ok(ksi_trial_create(problem, &config, &trial));
    assert_ok(ksi_collector_compile(
        collector, &trial, 1,
        &(ksi_compile_limits){.deadline = INFINITY, .most = 9, .cancelled = &cancelled}, &done,
        &compiles));
    assert_true(done == 0 && trial->outcome == KS_OUTCOME_OK);
    ks_trial_release(trial);
    assert_benchmark("none", KS_OUTCOME_OK, "", NULL);
}

static bool allow(void *user, const ks_problem *posed, const ks_config *config)
{
    (void)user, (void)posed, (void)config;
    return true;
}

TEST(only_a_worker_that_cannot_serve_is_refused)
{
    ks_collector_release(collector);
    assert_fails(open_collector(problem->family, "./absent"), KS_ERROR_UNAVAILABLE,
                 "cannot start the worker ./absent");

    /* So much data that the write meets a closed socket, which must raise no SIGPIPE. */
    static char data[8 << 20];
    ks_description *description;
    ks_family *large, *calling;
    assert_ok(ks_description_load("kernel.json", &description));
    assert_ok(ks_description_add_argument(
        description, &(ks_argument){KS_ARGUMENT_INIT, "y", KS_ARGUMENT_INPUT, KS_U8, .data = data,
                                    .data_count = sizeof data}));
    assert_ok(ks_family_create(description, &large));
    assert_fails(open_collector(large, "false"), KS_ERROR_UNAVAILABLE,
                 "false does not serve as a worker");

    assert_ok(ks_description_set_restriction_callback(description, allow, NULL));
    assert_ok(ks_family_create(description, &calling));
    assert_ok(open_collector(calling, "/proc/self/exe"));
    assert_fails(ks_worker_serve(-1), KS_ERROR_ARGUMENT, "no socket");
    ks_family_release(large);
    ks_family_release(calling);
    ks_description_release(description);
}

/* With no worker named, this finds the build tree's kselect, which compiles for real. */
TEST(kselect_is_found_and_serves_a_built_in_family)
{
    ks_family *family;
    ks_problem *norm;
    ks_trial *trial;
    assert_ok(ks_family_builtin("layernorm", &family));
    assert_ok(ks_problem_parse(family, "64x256,dtype=f16", &norm));
    ks_config *config = config_with(device, norm, "");
    ks_collector_release(collector);
    assert_ok(open_collector(family, NULL));
    assert_ok(ks_collector_compile(collector, norm, config, &trial));
    assert_true(ks_trial_signal(trial, "registers") > 0);
    ks_trial_release(trial);
    assert_fails(ks_collector_benchmark(collector, norm, config, &trial), KS_ERROR_UNAVAILABLE,
                 "stand-in");
    ks_config_release(config);
    ks_problem_release(norm);
}

#define WORKER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "worker") == 0)
        return ksi_worker_serve(KSI_WORKER_DESCRIPTOR, fake_create) != KS_OK;
    const struct CMUnitTest tests[] = {
        WORKER_TEST(one_worker_serves_until_a_candidate_takes_it_down),
        WORKER_TEST(a_worker_that_dies_while_idle_costs_no_candidate),
        WORKER_TEST(a_hung_worker_does_not_outlive_its_host),
        WORKER_TEST(the_reference_is_not_held_against_a_candidate),
        WORKER_TEST(observers_run_in_the_host_and_off_the_clock),
        WORKER_TEST(a_race_goes_on_without_its_culprits),
        WORKER_TEST(a_new_worker_gets_the_batch_back_in_one_go),
        WORKER_TEST(cancelling_ends_a_compile),
        WORKER_TEST(only_a_worker_that_cannot_serve_is_refused),
        WORKER_TEST(kselect_is_found_and_serves_a_built_in_family),
    };
    if (ks_device_from_name("H100", &device) != KS_OK)
        return 1;
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    ks_device_release(device);
    return failed;
}
