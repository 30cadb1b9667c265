/* Threads and deferred regions that share one mapping, which an optimised function knows only by a pointer.  */

#include "check.h"

enum { N = 64, THREADS = 4, ROUNDS = 20 };

__attribute__((noipa)) static void run(int *input, int *totals)
{
#pragma omp target enter data map(to: input[0:N]) /* enter */
#pragma omp parallel for num_threads(THREADS)
    for (int thread = 0; thread < THREADS; thread++) {
        for (int round = 0; round < ROUNDS; round++) {
#pragma omp target enter data map(to: totals[thread:1]) nowait depend(inout: totals[thread])
#pragma omp target map(to: input[0:N]) map(totals[thread:1]) nowait depend(inout: totals[thread])
            totals[thread] += input[round];
#pragma omp target exit data map(from: totals[thread:1]) nowait depend(inout: totals[thread])
        }
#pragma omp taskwait
    }
#pragma omp target exit data map(release: input[0:N]) /* exit */
    CHECK(!omp_target_is_present(input, 0));
}

int main(void)
{
    int *input = malloc(N * sizeof *input), *totals = calloc(THREADS, sizeof *totals);
    for (int index = 0; index < N; index++)
        input[index] = 1;
    run(input, totals);
    for (int thread = 0; thread < THREADS; thread++)
        CHECK(totals[thread] == ROUNDS);
    return 0;
}
