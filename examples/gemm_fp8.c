/* A linear layer in FP8, with a scale for each row of the input and of the weight. Needs Hopper. */
#include "example.h"

enum { M = 512, N = 2048, K = 1024 };

typedef struct fp8_matrix {
    void *elements, *scales;
} fp8_matrix;

/* A model does this once for a weight. For an input, the norm before the layer can do it. */
static fp8_matrix quantize(ks_context *ks, const matrix *x)
{
    fp8_matrix q;
    check_cuda(cudaMalloc(&q.elements, (size_t)(x->rows * x->cols)));
    check_cuda(cudaMalloc(&q.scales, (size_t)x->rows * sizeof(float)));
    const ks_layernorm_args args = {
        KS_LAYERNORM_ARGS_INIT, .quantize_only = true,        .rows = x->rows, .cols = x->cols,
        .dtype = KS_BF16,       .out_dtype = KS_E4M3,         .x = x->gpu,     .y = q.elements,
        .out_scale = q.scales,  .out_scaling = KS_SCALING_ROW};
    check(ks_layernorm(ks, &args, NULL));
    return q;
}

/* Relative to the product of the matrices as they were before quantizing, on one row in 37. */
static double error_of(const matrix *x, const matrix *weight, const matrix *y)
{
    double errors = 0, squares = 0;
    for (int64_t row = 0; row < M; row += 37) {
        for (int64_t col = 0; col < N; col++) {
            double right = dot(x, row, weight, col);
            errors += pow(at(y, row, col) - right, 2);
            squares += pow(right, 2);
        }
    }
    return sqrt(errors / squares);
}

int main(void)
{
    require_gpu();
    ks_context *ks;
    check(ks_context_create(NULL, &ks));
    if (ks_device_get_info(ks_context_device(ks))->capability != 90) {
        fputs("FP8 products need a Hopper GPU.\n", stderr);
        return EXIT_NO_GPU;
    }
    const matrix x = random_matrix(M, K), weight = random_matrix(N, K), y = random_matrix(M, N);
    const fp8_matrix a = quantize(ks, &x), b = quantize(ks, &weight);

    const ks_gemm_args args = {
        KS_GEMM_ARGS_INIT,
        .m = M,
        .n = N,
        .k = K,
        .dtype = KS_E4M3,
        .layout = KS_LAYOUT_NT,
        .a = a.elements,
        .b = b.elements,
        .d = y.gpu,
        .a_scales = {.data = a.scales, .scaling = KS_SCALING_ROW},
        .b_scales = {.data = b.scales, .scaling = KS_SCALING_ROW},
    };
    check(ks_gemm(ks, &args, NULL));
    download(&y);
    ks_context_release(ks);

    /* e4m3 keeps four bits of each element, which makes about 4%. */
    double error = error_of(&x, &weight, &y);
    bool right = error < 0.05;
    printf("The product is %s, with an error of %.1f%%.\n", right ? "right" : "wrong", 100 * error);

    void *const buffers[] = {a.elements, a.scales, b.elements, b.scales};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        check_cuda(cudaFree(buffers[i]));
    free_matrix(&x);
    free_matrix(&weight);
    free_matrix(&y);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
