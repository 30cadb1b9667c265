/* y = 2x + y on a GPU, with OpenMP.  usage: saxpy LENGTH  */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int n = argc == 2 ? atoi(argv[1]) : 0;
    if (n <= 0) {
        fputs("usage: saxpy LENGTH\n", stderr);
        return 2;
    }
    float *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y);
    if (!x || !y)
        return 2;
    for (int i = 0; i < n; i++) {
        x[i] = i % 100;
        y[i] = 1;
    }

#pragma omp target teams distribute parallel for simd map(to: x[:n]) map(tofrom: y[:n])
    for (int i = 0; i < n; i++)
        y[i] += 2 * x[i];

    int wrong = 0;
    for (int i = 0; i < n; i++)
        wrong += y[i] != 2 * x[i] + 1;
    printf("%d of %d elements are wrong\n", wrong, n);
    free(x);
    free(y);
    return wrong != 0;
}
