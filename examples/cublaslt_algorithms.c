/* Makes another library's algorithms the candidates: all that cuBLASLt suggests for one product of
 * f16 matrices are checked and timed, and the best is compared with its first choice.
 *
 *     cublaslt_algorithms [M N K [RESULTS]] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <kernelselect/kernelselect.h>

enum { MOST_ALGORITHMS = 32, WORKSPACE_BYTES = 64 << 20, LAUNCHES_PER_SAMPLE = 20, PROBES = 16 };

/* D = transpose(A) * B, column-major, with D in f32. */
typedef struct product {
    size_t m, n, k;
    void *a, *b, *d, *workspace;
    cublasLtHandle_t library;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a_layout, b_layout, d_layout;
    cudaEvent_t start, stop;

    cublasLtMatmulHeuristicResult_t suggestions[MOST_ALGORITHMS];
    char names[MOST_ALGORITHMS][96];
    int count;
} product;

/* All three libraries give 0 for success. */
#define CHECK(...) check((int)(__VA_ARGS__), #__VA_ARGS__)

static void check(int status, const char *call)
{
    if (status == 0)
        return;
    if (strncmp(call, "ks_", 3) == 0)
        fprintf(stderr, "cublaslt_algorithms: %s\n", ks_last_error());
    else
        fprintf(stderr, "cublaslt_algorithms: %s gave %d\n", call, status);
    exit(1);
}

/* Elements are -1, 0 or 1, so that every algorithm must give exactly the same sums. */
static int element(size_t index, uint64_t matrix)
{
    uint64_t mixed = (index + 1) * (2 * matrix + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (int)((mixed ^ mixed >> 32) % 3) - 1;
}

static void *upload(size_t count, uint64_t matrix)
{
    static const uint16_t halves[] = {0xbc00, 0, 0x3c00};
    uint16_t *host = malloc(count * sizeof *host);
    void *device;
    CHECK(host == NULL);
    for (size_t i = 0; i < count; i++)
        host[i] = halves[element(i, matrix) + 1];
    CHECK(cudaMalloc(&device, count * sizeof *host));
    CHECK(cudaMemcpy(device, host, count * sizeof *host, cudaMemcpyHostToDevice));
    free(host);
    return device;
}

static void set_up(product *p)
{
    p->a = upload(p->m * p->k, 0);
    p->b = upload(p->n * p->k, 1);
    CHECK(cudaMalloc(&p->d, p->m * p->n * sizeof(float)));
    CHECK(cudaMalloc(&p->workspace, WORKSPACE_BYTES));
    CHECK(cudaEventCreate(&p->start));
    CHECK(cudaEventCreate(&p->stop));

    const cublasOperation_t transposed = CUBLAS_OP_T;
    CHECK(cublasLtCreate(&p->library));
    CHECK(cublasLtMatmulDescCreate(&p->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    CHECK(cublasLtMatmulDescSetAttribute(p->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                         sizeof transposed));
    CHECK(cublasLtMatrixLayoutCreate(&p->a_layout, CUDA_R_16F, p->k, p->m, (int64_t)p->k));
    CHECK(cublasLtMatrixLayoutCreate(&p->b_layout, CUDA_R_16F, p->k, p->n, (int64_t)p->k));
    CHECK(cublasLtMatrixLayoutCreate(&p->d_layout, CUDA_R_32F, p->m, p->n, (int64_t)p->m));
}

static void tear_down(product *p)
{
    cublasLtMatrixLayoutDestroy(p->a_layout);
    cublasLtMatrixLayoutDestroy(p->b_layout);
    cublasLtMatrixLayoutDestroy(p->d_layout);
    cublasLtMatmulDescDestroy(p->operation);
    cublasLtDestroy(p->library);
    cudaEventDestroy(p->start);
    cudaEventDestroy(p->stop);
    cudaFree(p->a);
    cudaFree(p->b);
    cudaFree(p->d);
    cudaFree(p->workspace);
}

/* By its settings, not by its place in the list, which differs from one product to the next. */
static void name_algorithm(const cublasLtMatmulAlgo_t *algorithm, char *name, size_t size)
{
    static const struct {
        const char *label;
        cublasLtMatmulAlgoConfigAttributes_t attribute;
        size_t bytes;
    } settings[] = {
        {"id", CUBLASLT_ALGO_CONFIG_ID, 4},
        {"-tile", CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
        {"-stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
        {"-cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
        {"-split", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
        {"-option", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4},
    };
    *name = '\0';
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        int32_t value = 0;
        size_t written, length = strlen(name);
        CHECK(cublasLtMatmulAlgoConfigGetAttribute(algorithm, settings[i].attribute, &value,
                                                   settings[i].bytes, &written));
        snprintf(name + length, size - length, "%s%d", settings[i].label, value);
    }
}

static void list_algorithms(product *p)
{
    const size_t workspace_bytes = WORKSPACE_BYTES;
    cublasLtMatmulPreference_t preference;
    CHECK(cublasLtMatmulPreferenceCreate(&preference));
    CHECK(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace_bytes, sizeof workspace_bytes));
    CHECK(cublasLtMatmulAlgoGetHeuristic(p->library, p->operation, p->a_layout, p->b_layout,
                                         p->d_layout, p->d_layout, preference, MOST_ALGORITHMS,
                                         p->suggestions, &p->count));
    cublasLtMatmulPreferenceDestroy(preference);
    for (int i = 0; i < p->count; i++)
        name_algorithm(&p->suggestions[i].algo, p->names[i], sizeof p->names[i]);
}

static bool is_right(const product *p)
{
    for (size_t probe = 0; probe <= PROBES; probe++) {
        size_t row = (p->m - 1) * probe / PROBES, column = (p->n - 1) * probe / PROBES;
        int sum = 0;
        for (size_t i = 0; i < p->k; i++)
            sum += element(row * p->k + i, 0) * element(column * p->k + i, 1);
        float found;
        CHECK(cudaMemcpy(&found, (float *)p->d + column * p->m + row, sizeof found,
                         cudaMemcpyDeviceToHost));
        if (found != (float)sum)
            return false;
    }
    return true;
}

static ks_outcome measure(void *user, ks_trial *trial, double *time_us)
{
    const product *p = user;
    int chosen = 0;
    while (strcmp(p->names[chosen], ks_config_value(ks_trial_config(trial), "algorithm")->string) !=
           0)
        chosen++;

    const float one = 1, zero = 0;
    CHECK(cudaMemset(p->d, 0xff, p->m * p->n * sizeof(float)));
    CHECK(cudaEventRecord(p->start, NULL));
    for (int i = 0; i < LAUNCHES_PER_SAMPLE; i++)
        if (cublasLtMatmul(p->library, p->operation, &one, p->a, p->a_layout, p->b, p->b_layout,
                           &zero, p->d, p->d_layout, p->d, p->d_layout,
                           &p->suggestions[chosen].algo, p->workspace, WORKSPACE_BYTES,
                           NULL) != CUBLAS_STATUS_SUCCESS)
            return KS_OUTCOME_LAUNCH_FAILED;
    CHECK(cudaEventRecord(p->stop, NULL));
    CHECK(cudaEventSynchronize(p->stop));

    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, p->start, p->stop));
    *time_us = 1e3 * milliseconds / LAUNCHES_PER_SAMPLE;
    return is_right(p) ? KS_OUTCOME_OK : KS_OUTCOME_WRONG;
}

static ks_family *create_family(product *p)
{
    ks_value algorithms[MOST_ALGORITHMS];
    for (int i = 0; i < p->count; i++)
        algorithms[i] = (ks_value){KS_VALUE_STRING, .string = p->names[i]};
    char version[32];
    snprintf(version, sizeof version, "%zu", cublasLtGetVersion());

    ks_description *description;
    CHECK(ks_description_create("cublaslt", &description));
    CHECK(ks_description_add_size(description, "m", (int64_t)p->m));
    CHECK(ks_description_add_size(description, "n", (int64_t)p->n));
    CHECK(ks_description_add_size(description, "k", (int64_t)p->k));
    CHECK(
        ks_description_add_parameter(description, "algorithm", algorithms, (size_t)p->count, NULL));
    CHECK(ks_description_set_host_function(description, measure, p, version));
    ks_family *family;
    CHECK(ks_family_create(description, &family));
    ks_description_release(description);
    return family;
}

static void print_trial(const char *label, const ks_trial *trial)
{
    printf("%-14s%-60s%9.1f us\n", label,
           ks_config_value(ks_trial_config(trial), "algorithm")->string, ks_trial_time_us(trial));
}

int main(int argc, char **argv)
{
    static product p = {.m = 512, .n = 4096, .k = 4096};
    if (argc >= 4)
        p = (product){.m = strtoul(argv[1], NULL, 10),
                      .n = strtoul(argv[2], NULL, 10),
                      .k = strtoul(argv[3], NULL, 10)};
    if (argc == 2 || argc == 3 || argc > 5 || p.m == 0 || p.n == 0 || p.k == 0) {
        fprintf(stderr, "usage: cublaslt_algorithms [M N K [RESULTS]]\n");
        return 2;
    }
    ks_device *device;
    CHECK(ks_device_open(KS_CURRENT_DEVICE, &device));
    set_up(&p);
    list_algorithms(&p);

    ks_family *family = create_family(&p);
    ks_problem *problem;
    ks_collector *collector;
    ks_baseline *sweep;
    ks_results *results;
    ks_run *run;
    CHECK(ks_problem_parse(family, "dtype=f16", &problem));
    CHECK(ks_collector_create(family, device, NULL, &collector));
    CHECK(ks_baseline_create("exhaustive", &sweep));
    CHECK(ks_results_open(
        &(ks_results_options){KS_RESULTS_OPTIONS_INIT, .path = argc == 5 ? argv[4] : NULL},
        &results));
    CHECK(ks_tune(collector,
                  &(ks_tune_options){KS_TUNE_OPTIONS_INIT,
                                     .problems = (const ks_problem *const *)&problem,
                                     .problem_count = 1, .baseline = sweep, .results = results},
                  &run));
    if (argc == 5)
        CHECK(ks_results_save(results));

    for (size_t i = 0; i < ks_run_trial_count(run); i++)
        print_trial(ks_outcome_name(ks_trial_outcome(ks_run_trial(run, i))), ks_run_trial(run, i));
    print_trial("first choice", ks_run_default(run, 0));
    print_trial("best", ks_run_best(run, 0));

    ks_run_release(run);
    ks_results_release(results);
    ks_baseline_release(sweep);
    ks_collector_release(collector);
    ks_problem_release(problem);
    ks_family_release(family);
    ks_device_release(device);
    tear_down(&p);
    return 0;
}
