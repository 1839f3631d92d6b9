/* A training step through RMSNorm: the forward pass saves its statistics, and the backward pass
 * turns the gradient of y into those of x and of the weight. */
#include "example.h"

enum { ROWS = 2048, COLS = 1024 };

static void expect_gradients(const matrix *dy, const matrix *x, const matrix *weight,
                             const matrix *dx, const matrix *dweight)
{
    static double sums[COLS];
    for (int64_t row = 0; row < ROWS; row++) {
        double squares = 0, projection = 0;
        for (int64_t col = 0; col < COLS; col++) {
            squares += pow(at(x, row, col), 2) / COLS;
            projection += at(dy, row, col) * at(weight, 0, col) * at(x, row, col) / COLS;
        }
        double rstd = 1 / sqrt(squares + 1e-5);
        for (int64_t col = 0; col < COLS; col++) {
            double normal = at(x, row, col) * rstd, g = at(dy, row, col) * at(weight, 0, col);
            expect_element(dx, row, col, rstd * (g - normal * projection * rstd));
            sums[col] += at(dy, row, col) * normal;
        }
    }
    for (int64_t col = 0; col < COLS; col++)
        expect_element(dweight, 0, col, sums[col]);
}

int main(void)
{
    require_gpu();
    const matrix x = random_matrix(ROWS, COLS), y = random_matrix(ROWS, COLS);
    const matrix dx = random_matrix(ROWS, COLS), dy = random_matrix(ROWS, COLS);
    const matrix weight = random_matrix(1, COLS), dweight = random_matrix(1, COLS);
    void *rstd;
    check_cuda(cudaMalloc(&rstd, ROWS * sizeof(float)));
    ks_context *context;
    check(ks_context_create(NULL, &context));

    const ks_layernorm_args forward = {KS_LAYERNORM_ARGS_INIT, .dtype = KS_BF16, .rows = ROWS,
                                       .cols = COLS,           .x = x.gpu,       .y = y.gpu,
                                       .scale = weight.gpu,    .rstd = rstd,     .rms = true};
    check(ks_layernorm(context, &forward, NULL));

    ks_layernorm_backward_args backward = {KS_LAYERNORM_BACKWARD_ARGS_INIT,
                                           .dtype = KS_BF16,
                                           .rows = ROWS,
                                           .cols = COLS,
                                           .dy = dy.gpu,
                                           .x = x.gpu,
                                           .weight = weight.gpu,
                                           .rstd = rstd,
                                           .dx = dx.gpu,
                                           .dweight = dweight.gpu,
                                           .rms = true};
    check(ks_layernorm_backward_workspace(context, &backward, &backward.workspace_bytes));
    check_cuda(cudaMalloc(&backward.workspace, backward.workspace_bytes));
    check(ks_layernorm_backward(context, &backward, NULL));

    download(&dx);
    download(&dweight);
    expect_gradients(&dy, &x, &weight, &dx, &dweight);
    printf("The backward pass is right. It took a workspace of %zu bytes.\n",
           backward.workspace_bytes);

    ks_context_release(context);
    check_cuda(cudaFree(backward.workspace));
    check_cuda(cudaFree(rstd));
    const matrix all[] = {x, y, dx, dy, weight, dweight};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        free_matrix(&all[i]);
}
