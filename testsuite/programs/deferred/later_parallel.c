/* Parallel regions after a deferred one, whose teams libgomp would free under their threads.  */
#include "check.h"
#include <pthread.h>

static void defer_a_region(void)
{
    int *on_device = calloc(1, sizeof *on_device);
#pragma omp target map(on_device[:1]) nowait
    *on_device = !omp_is_initial_device();
    /* A deferred region's data comes back at a scheduling point.  */
    CHECK(!*on_device);
#pragma omp taskwait
    CHECK(*on_device);
    free(on_device);
}

static void count_threads(int threads)
{
    int count = 0;
#pragma omp parallel num_threads(threads) reduction(+: count)
    count++;
    CHECK(count == threads);
}

static void *run_regions(void *unused)
{
    defer_a_region();
    for (int round = 0; round < 50; round++) {
        count_threads(4);
        /* Neither this team of one nor the nested team waits for those four threads.  */
#pragma omp parallel num_threads(1)
        count_threads(2);
        count_threads(4);
        count_threads(2 + round % 3);

        /* So many loops make libgomp enlarge the team's store of them.  */
        int iterations = 0;
#pragma omp parallel num_threads(4) reduction(task, +: iterations)
        for (int loop = 0; loop < 40; loop++) {
#pragma omp for schedule(dynamic) nowait
            for (int i = 0; i < 2; i++)
                iterations++;
        }
        CHECK(iterations == 80);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run_regions, NULL) && !pthread_join(thread, NULL));
    run_regions(NULL);
}
