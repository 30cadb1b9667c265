/* Host threads use all devices at once, starting with the devices' initialisation.  */
#include "check.h"

enum { THREADS = 6, ROUNDS = 6, N = 200 };

int main(void)
{
    int devices = omp_get_num_devices(), regions = 0;
    CHECK(devices > 0);
#pragma omp parallel num_threads(THREADS) reduction(+: regions)
    for (int round = 0; round < ROUNDS; round++) {
        int id = omp_get_thread_num(), device = (id + round) % devices, values[N], sum = 0;
        for (int i = 0; i < N; i++)
            values[i] = i + id;
#pragma omp target teams distribute parallel for device(device) num_teams(2) thread_limit(1 + id % 3) \
    reduction(+: sum) map(tofrom: values)
        for (int i = 0; i < N; i++)
            sum += values[i] += round + omp_is_initial_device();
        CHECK(sum == N * (N - 1) / 2 + N * (id + round) && values[N - 1] == N - 1 + id + round);
        regions++;
    }
    CHECK(regions == THREADS * ROUNDS);
}
