/* Levenberg and Marquardt's method, with derivatives from finite differences. The unknowns are
 * logarithms, so one scale suits them all. */
#include <math.h>

#include "fitting.h"

enum { MOST_STEPS = 24, MOST_RETRIES = 8 };
static const double difference = 1e-4, longest_move = 1, least_gain = 2e-4;

typedef struct normal_equations {
    double matrix[MOST_CONSTANTS][MOST_CONSTANTS]; /* the lower triangle */
    double gradient[MOST_CONSTANTS];
} normal_equations;

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* `jacobian` has room for a row of residuals for each unknown. */
static void linearize(const least_squares *p, double *x, const double *residuals, double *jacobian,
                      normal_equations *equations)
{
    size_t m = p->residual_count;
    for (size_t i = 0; i < p->unknown_count; i++) {
        double *row = jacobian + i * m, kept = x[i];
        x[i] += difference;
        p->residuals(p->user, x, row);
        x[i] = kept;
        for (size_t k = 0; k < m; k++)
            row[k] = (row[k] - residuals[k]) / difference;
        equations->gradient[i] = dot(row, residuals, m);
        for (size_t j = 0; j <= i; j++)
            equations->matrix[i][j] = dot(row, jacobian + j * m, m);
    }
}

/* By Cholesky's factorization, which it does in its own copy. */
static void solve(normal_equations e, size_t n, double damping, double *step)
{
    for (size_t i = 0; i < n; i++) {
        double *row = e.matrix[i];
        for (size_t j = 0; j < i; j++)
            row[j] = (row[j] - dot(row, e.matrix[j], j)) / e.matrix[j][j];
        row[i] = sqrt(row[i] + damping - dot(row, row, i));
        step[i] = (-e.gradient[i] - dot(row, step, i)) / row[i];
    }
    for (size_t i = n; i-- > 0;) {
        for (size_t j = i + 1; j < n; j++)
            step[i] -= e.matrix[j][i] * step[j];
        step[i] /= e.matrix[i][i];
    }
}

/* Raises the damping until a step lowers the loss. Gives the new loss, or else the old. */
static double take_step(const least_squares *p, const normal_equations *equations, double loss,
                        double *damping, double *x, double *residuals)
{
    for (int retry = 0; retry < MOST_RETRIES; retry++, *damping *= 5) {
        double moved[MOST_CONSTANTS] = {0};
        solve(*equations, p->unknown_count, *damping, moved);
        for (size_t i = 0; i < p->unknown_count; i++)
            moved[i] = x[i] + fmax(-longest_move, fmin(moved[i], longest_move));
        p->residuals(p->user, moved, residuals);
        double new_loss = dot(residuals, residuals, p->residual_count);
        if (new_loss < loss) {
            memcpy(x, moved, p->unknown_count * sizeof *x);
            *damping /= 5;
            return new_loss;
        }
    }
    return loss;
}

void minimize(const least_squares *problem, double *x)
{
    size_t m = problem->residual_count;
    double *residuals = allocate(m, sizeof(double));
    double *jacobian = allocate(m * problem->unknown_count, sizeof(double));
    normal_equations *equations = allocate(1, sizeof *equations);
    double damping = 0;
    for (int step = 0; step < MOST_STEPS; step++) {
        problem->reweigh(problem->user, x);
        problem->residuals(problem->user, x, residuals);
        double loss = dot(residuals, residuals, m);
        damping = step == 0 ? loss / 10 : damping;
        linearize(problem, x, residuals, jacobian, equations);
        if (take_step(problem, equations, loss, &damping, x, residuals) >= (1 - least_gain) * loss)
            break;
    }
    free(equations);
    free(jacobian);
    free(residuals);
}
