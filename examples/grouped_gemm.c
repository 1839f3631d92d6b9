/* A layer of a mixture of experts in one launch: each group of rows has its own weight. */
#include "example.h"

enum { EXPERTS = 5, ROWS = 300, N = 256, K = 512 };

int main(void)
{
    require_gpu();
    const matrix x = random_matrix(ROWS, K), y = random_matrix(ROWS, N);
    const matrix weights = random_matrix((int64_t)EXPERTS * N, K);

    /* A model's router would write these on the GPU. One expert has no rows, and one has one. */
    const int32_t ends[EXPERTS] = {170, 170, 171, 213, ROWS};
    void *ends_on_gpu;
    check_cuda(cudaMalloc(&ends_on_gpu, sizeof ends));
    check_cuda(cudaMemcpy(ends_on_gpu, ends, sizeof ends, cudaMemcpyHostToDevice));

    ks_context *ks;
    check(ks_context_create(NULL, &ks));
    const ks_grouped_gemm_args args = {KS_GROUPED_GEMM_ARGS_INIT,
                                       .groups = EXPERTS,
                                       .rows = ROWS,
                                       .n = N,
                                       .k = K,
                                       .dtype = KS_BF16,
                                       .layout = KS_LAYOUT_NT,
                                       .ends = ends_on_gpu,
                                       .a = x.gpu,
                                       .b = weights.gpu,
                                       .d = y.gpu};
    check(ks_grouped_gemm(ks, &args, NULL));
    download(&y);
    ks_context_release(ks);

    for (int64_t expert = 0, row = 0; expert < EXPERTS; expert++)
        for (; row < ends[expert]; row++)
            for (int64_t col = 0; col < N; col++)
                expect_element(&y, row, col, dot(&x, row, &weights, expert * N + col));
    puts("Each expert's product is right.");
    check_cuda(cudaFree(ends_on_gpu));
    free_matrix(&x);
    free_matrix(&y);
    free_matrix(&weights);
    return EXIT_SUCCESS;
}
