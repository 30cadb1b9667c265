/* Solves Poisson's equation on a square grid by conjugate gradients, with the sparse matrix
   and all vectors resident on the GPU, and checks the solution on the host.

   usage: conjugate_gradient [GRID_SIDE]  */

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static const double tolerance = 1e-10;

/* Compressed sparse rows.  */
struct matrix {
    int rows, *row_start, *column;
    double *value;
};

static void *allocate(size_t count, size_t size)
{
    void *block = calloc(count, size);
    if (!block) {
        perror("calloc");
        exit(EXIT_FAILURE);
    }
    return block;
}

/* The five-point Laplacian, with zero beyond the boundary.  */
static struct matrix laplacian(int side)
{
    static const int step[5][2] = {{-1, 0}, {0, -1}, {0, 0}, {0, 1}, {1, 0}};
    int rows = side * side, count = 0;
    struct matrix a = {rows, allocate(rows + 1, sizeof(int)), allocate(5 * rows, sizeof(int)),
                       allocate(5 * rows, sizeof(double))};
    for (int row = 0; row < rows; row++) {
        for (int k = 0; k < 5; k++) {
            int y = row / side + step[k][0], x = row % side + step[k][1];
            if (y >= 0 && y < side && x >= 0 && x < side) {
                a.column[count] = y * side + x;
                a.value[count++] = y * side + x == row ? 4 : -1;
            }
        }
        a.row_start[row + 1] = count;
    }
    return a;
}

static double row_times(int row, const int *row_start, const int *column, const double *value, const double *v)
{
    double sum = 0;
    for (int k = row_start[row]; k < row_start[row + 1]; k++)
        sum += value[k] * v[column[k]];
    return sum;
}

/* Solves a x = b, starting from x = 0.  Returns the number of iterations.  */
static int solve(struct matrix a, const double *b, double *x)
{
    int n = a.rows, entries = a.row_start[n], iterations = 0;
    const int *row_start = a.row_start, *column = a.column;
    const double *value = a.value;
    double *r = allocate(n, sizeof *r), *p = allocate(n, sizeof *p), *ap = allocate(n, sizeof *ap);

#pragma omp target data map(to: row_start[0:n + 1], column[0:entries], value[0:entries], b[0:n]) \
    map(alloc: r[0:n], p[0:n], ap[0:n]) map(from: x[0:n])
    {
        double rr = 0;
#pragma omp target teams distribute parallel for reduction(+: rr)
        for (int i = 0; i < n; i++) {
            x[i] = 0;
            r[i] = p[i] = b[i];
            rr += b[i] * b[i];
        }

        for (double goal = rr * tolerance * tolerance; rr > goal && iterations < n; iterations++) {
            double pap = 0, next_rr = 0;
#pragma omp target teams distribute parallel for reduction(+: pap)
            for (int i = 0; i < n; i++) {
                ap[i] = row_times(i, row_start, column, value, p);
                pap += p[i] * ap[i];
            }

            double alpha = rr / pap;
#pragma omp target teams distribute parallel for simd reduction(+: next_rr)
            for (int i = 0; i < n; i++) {
                x[i] += alpha * p[i];
                r[i] -= alpha * ap[i];
                next_rr += r[i] * r[i];
            }

            double beta = next_rr / rr;
#pragma omp target teams distribute parallel for simd
            for (int i = 0; i < n; i++)
                p[i] = r[i] + beta * p[i];
            rr = next_rr;
        }
    }
    free(r);
    free(p);
    free(ap);
    return iterations;
}

/* |b - a x| / |b|, on the host.  */
static double relative_residual(struct matrix a, const double *b, const double *x)
{
    double error = 0, norm = 0;
    for (int i = 0; i < a.rows; i++) {
        double difference = b[i] - row_times(i, a.row_start, a.column, a.value, x);
        error += difference * difference;
        norm += b[i] * b[i];
    }
    return sqrt(error / norm);
}

int main(int argc, char **argv)
{
    int side = argc > 1 ? atoi(argv[1]) : 32, on_host = 1;
    if (side < 1 || side > 20000) {
        fprintf(stderr, "usage: %s [GRID_SIDE, from 1 to 20000]\n", argv[0]);
        return EXIT_FAILURE;
    }
#pragma omp target map(from: on_host)
    on_host = omp_is_initial_device();

    struct matrix a = laplacian(side);
    double *b = allocate(a.rows, sizeof *b), *x = allocate(a.rows, sizeof *x);
    for (int i = 0; i < a.rows; i++)
        b[i] = 1 + sin(i);

    int iterations = solve(a, b, x);
    double residual = relative_residual(a, b, x);
    int right = residual < 100 * tolerance;
    printf("conjugate gradient: %d unknowns, %d iterations on the %s, residual %.1e: %s\n", a.rows, iterations,
           on_host ? "HOST" : "device", residual, right ? "right" : "WRONG");
    return right && !on_host ? EXIT_SUCCESS : EXIT_FAILURE;
}
