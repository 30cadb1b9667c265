/* One mistake that hardware may forgive.  A comment names the line of each.

   usage: mistakes CASE  */
#include "check.h"
#include <string.h>

enum { N = 100, BEYOND_ANY_STACK = 600 << 10 };

static int recurse(int depth);
/* Through a pointer, or GCC would make a loop of it.  */
static int (*volatile again)(int) = recurse;
#pragma omp declare target(again)

static int recurse(int depth)
{
    volatile char frame[1000];
    frame[0] = depth;
    return depth ? again(depth - 1) + frame[0] : 0; /* recursion */
}

static __attribute__((noipa)) int large_frame(int index)
{
    volatile char frame[BEYOND_ANY_STACK];
    frame[index] = 1;
    return frame[index];
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *mistake = argv[1];
    volatile int n = N;
    int *host = calloc(N, sizeof(int)), *other = calloc(N, sizeof(int));
    int *device = omp_target_alloc(N * sizeof(int), 0), *neighbour = omp_target_alloc(N * sizeof(int), 0);
    struct {
        int *values;
    } list = {host};
    CHECK(device && neighbour);

    if (!strcmp(mistake, "unmapped")) {
#pragma omp target map(to: list)
        list.values[7] = 1; /* unmapped */
    } else if (!strcmp(mistake, "in-library")) {
#pragma omp target map(to: list)
        memset(list.values, 1, n); /* in-library */
    } else if (!strcmp(mistake, "past-block")) {
#pragma omp target is_device_ptr(device)
        device[n] = 1; /* past-block */
    } else if (!strcmp(mistake, "before-block")) {
#pragma omp target is_device_ptr(neighbour)
        neighbour[N - 1 - n] = 1; /* before-block */
    } else if (!strcmp(mistake, "freed")) {
        omp_target_free(device, 0);
#pragma omp target is_device_ptr(device)
        device[1] = 1; /* freed */
    } else if (!strcmp(mistake, "past-section")) {
#pragma omp target map(from: host[0:N], other[0:N])
        host[n] = other[0] = 1; /* past-section */
    } else if (!strcmp(mistake, "past-entered")) {
#pragma omp target enter data map(alloc: host[0:N])
#pragma omp target
        host[n] = 1; /* past-entered */
    } else if (!strcmp(mistake, "before-section")) {
#pragma omp target data map(to: host[N / 2:N / 2], other[0:N])
#pragma omp target map(host[N / 2:N / 2])
        host[n - N] = 1; /* before-section */
    } else if (!strcmp(mistake, "after-unmap")) {
        int *stale;
#pragma omp target data map(to: host[0:N]) use_device_ptr(host)
        stale = host;
#pragma omp target is_device_ptr(stale)
        stale[1] = 1; /* after-unmap */
    } else if (!strcmp(mistake, "recursion")) {
        /* A thread in the middle overflows into other stacks, and not out of their block.  */
#pragma omp target parallel num_threads(4)
        if (omp_get_thread_num() == 2)
            recurse(n * 3 / 2);
    } else if (!strcmp(mistake, "large-frame")) {
#pragma omp target
        n = large_frame(n); /* large-frame */
    } else {
        CHECK(!"a known case");
    }
}
