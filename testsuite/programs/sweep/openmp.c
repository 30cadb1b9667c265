/* Each kind of OpenMP construct and memory routine.  */
#include "sweep.h"
#include <omp.h>

static int total = 5;
#pragma omp declare target(total)

static void regions(void)
{
    int *small = numbers(SMALL), *large = numbers(LARGE), sum = 0;
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(2) reduction(+: sum) \
    map(small[0:SMALL], large[0:LARGE])
    for (int i = 0; i < 4; i++)
        sum += small[i] += large[LARGE - 1 - i]++;
    IS_RIGHT(sum == 3 && small[0] == 3 && large[LARGE - 1] == 3 && large[0] == 1);

#pragma omp target data map(to: small[0:SMALL])
    {
        small[1] = total = 7;
#pragma omp target update to(small[1:1], total)
#pragma omp target map(alloc: small[0:SMALL])
        printf("%d\n", total += small[1]);
#pragma omp target update from(total)
    }
    IS_RIGHT(total == 14);
    free(small);
    free(large);
}

static void deferred_regions(void)
{
    static int chain, apart;
    chain = apart = 1;
    for (int i = 0; i < 2; i++) {
#pragma omp target nowait depend(inout: chain) map(chain)
        chain *= 3;
    }
#pragma omp target nowait map(apart)
    apart++;
#pragma omp taskwait
    IS_RIGHT(chain == 9 && apart == 2);
}

static void routines(void)
{
    int device = omp_get_default_device(), host = omp_get_initial_device();
    int in[2][2] = {{1, 2}, {3, 4}}, out[2][2] = {{0}};
    const size_t column[] = {2, 1}, origin[] = {0, 0}, right[] = {0, 1}, shape[] = {2, 2};
    int *first = omp_target_alloc(sizeof in, device), *second = omp_target_alloc(sizeof in, device);
    SUCCEEDS(first && second);
    SUCCEEDS(omp_target_memcpy(first, in, sizeof in, 0, 0, device, host) == 0);
    SUCCEEDS(omp_target_memcpy(second, first, sizeof in, 0, 0, device, device) == 0);
    SUCCEEDS(omp_target_memcpy_rect(second, in, sizeof(int), 2, column, origin, right, shape, shape, device, host) == 0);
#if __GNUC__ >= 16
    omp_target_memset(second + 3, 0, sizeof(int), device);
    in[1][1] = 0;
#endif
    SUCCEEDS(omp_target_memcpy(out, second, sizeof in, 0, 0, host, device) == 0);
    IS_RIGHT(out[0][0] == 2 && out[0][1] == 2 && out[1][0] == 4 && out[1][1] == in[1][1]);
    omp_target_free(first, device);
    omp_target_free(second, device);
}

int main(void)
{
    regions();
    deferred_regions();
    routines();
    puts("right");
}
