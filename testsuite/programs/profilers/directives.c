/* One of each kind of directive. The tests find a directive's line by the comment that ends it.
   With an argument, the last region fails. */
#include "check.h"

enum { N = 8192 };
static double field[N];

int main(int argc, char **argv)
{
    (void)argv;
    double *weights = calloc(N, sizeof *weights), *late = calloc(N, sizeof *late);
    for (int i = 0; i < N; i++)
        weights[i] = i;

    for (int step = 0; step < 3; step++) {
#pragma omp target teams num_teams(2) thread_limit(2) map(tofrom: field, weights[0:N]) /* loop */
        field[1 + omp_get_team_num()] += weights[1];
    }
#pragma omp target data map(from: field) /* data */
    {
#pragma omp target update to(field) /* update */
    }
#pragma omp target enter data map(to: weights[0:N]) /* enter */
#pragma omp target exit data map(release: weights[0:N]) /* exit */

    int device = omp_get_default_device();
    void *block = omp_target_alloc(4000, device);
    CHECK(omp_target_memcpy(block, weights, 4000, 0, 0, device, omp_get_initial_device()) == 0); /* memcpy */
    omp_target_free(block, device);

    /* The second of these starts, and both end, after their directives have returned. */
#pragma omp target nowait depend(out: late[0]) map(tofrom: late[0:N]) /* first */
    late[0] = 1;
#pragma omp target nowait depend(inout: late[0]) map(tofrom: late[0:N]) /* second */
    late[0] += 1;
#pragma omp taskwait
    CHECK(field[1] == 3 && late[0] == 2);

    if (argc > 1) {
#pragma omp target is_device_ptr(late) /* failing */
        late[0] = 3;
    }
}
