/* The first half of a SwiGLU block, silu(x * gate) * (x * up), in one launch. */
#include "example.h"

enum { M = 256, N = 1024, K = 512 };

int main(void)
{
    require_gpu();
    /* One fused weight: the rows of the gate, and then those of the up projection. */
    const matrix weight = random_matrix(2L * N, K), x = random_matrix(M, K),
                 y = random_matrix(M, N);
    const uint16_t *gate = weight.gpu, *up = gate + (size_t)N * K;
    const float alpha = 0.125F;

    ks_context *ks;
    check(ks_context_create(NULL, &ks));
    const ks_gemm_args args = {
        KS_GEMM_ARGS_SCALED(alpha),      .m = M,     .n = N,    .k = K,   .dtype = KS_BF16,
        .layout = KS_LAYOUT_NT,          .a = x.gpu, .b = gate, .up = up, .d = y.gpu,
        .activation = KS_ACTIVATION_SILU};
    check(ks_gemm(ks, &args, NULL));
    download(&y);
    ks_context_release(ks);

    for (int64_t row = 0; row < M; row += 37) {
        for (int64_t col = 0; col < N; col++) {
            double g = alpha * dot(&x, row, &weight, col),
                   u = alpha * dot(&x, row, &weight, N + col);
            expect_element(&y, row, col, g / (1 + exp(-g)) * u);
        }
    }
    puts("The gated product is right.");
    free_matrix(&weight);
    free_matrix(&x);
    free_matrix(&y);
    return EXIT_SUCCESS;
}
