/* Sixteen host threads use every device at once, in every way, from the devices' first use on.  */
#include "memory/probe.h"

enum { THREADS = 16, ROUNDS = 4, N = 64 };

static void regions(int device, int id)
{
    static int of_threads[THREADS];
    int values[N], *deferred = &of_threads[id];
    *deferred = id;
    for (int i = 0; i < N; i++)
        values[i] = id + i;
#pragma omp target nowait device(device) map(deferred[0:1])
    *deferred += !omp_is_initial_device();
#pragma omp target enter data device(device) map(to: values)
#pragma omp target teams distribute parallel for device(device) num_teams(2) thread_limit(1 + id % 3)
    for (int i = 0; i < N; i++)
        values[i] *= 2;
#pragma omp target exit data device(device) map(from: values)
#pragma omp taskwait
    CHECK(*deferred == id + 1);
    for (int i = 0; i < N; i++)
        CHECK(values[i] == 2 * (id + i));
}

static void allocations(int device, int id, omp_allocator_handle_t pinned)
{
    int host = omp_get_initial_device();
    size_t size = (size_t)64 << id;
    char *in = omp_alloc(size, pinned), *out = malloc(size), *block = omp_target_alloc(size, device);
    CHECK(in && out && block);
    memset(in, id, size);
    CHECK(omp_target_memcpy(block, in, size, 0, 0, device, host) == 0);
    CHECK(omp_target_memcpy(out, block, size, 0, 0, host, device) == 0);
    CHECK(memcmp(in, out, size) == 0);
    omp_target_free(block, device);
    omp_free(in, pinned);
    free(out);
}

int main(void)
{
    omp_allocator_handle_t pinned = strict_allocator(omp_default_mem_space, omp_atv_true);
    int devices = omp_get_num_devices(), threads = 0;
#pragma omp parallel num_threads(THREADS) reduction(+: threads)
    {
        int id = omp_get_thread_num();
        for (int round = 0; round < ROUNDS; round++) {
            regions((id + round) % devices, id);
            allocations((id + round + 1) % devices, id, pinned);
            if (id == round)
                OPTIONAL(gompx_trim)();
        }
        threads++;
    }
    printf("%d threads, %d devices\n", threads, devices);
}
