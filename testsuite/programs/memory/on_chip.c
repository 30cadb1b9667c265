/* Whether a large low-latency allocation lands on chip.

   usage: on_chip [KIB]  */
#include "probe.h"

/* Takes small blocks until one falls back, which also leaves no room for gompx_is_on_chip's probe.  */
static int is_right_when_full(const void *large, int expected)
{
    void *blocks[100];
    int count = 0;
    for (size_t size = 1 << 17; size > 0 && count < 100; size /= 2) {
        blocks[count] = omp_alloc(size, omp_pteam_mem_alloc);
        if (gompx_is_on_chip(blocks[count])) {
            count++;
            size *= 2;
        } else {
            omp_free(blocks[count], omp_pteam_mem_alloc);
        }
    }
    void *fallen = omp_alloc(1, omp_pteam_mem_alloc);
    int right = gompx_is_on_chip(large) == expected && !gompx_is_on_chip(fallen);
    omp_free(fallen, omp_pteam_mem_alloc);
    while (count)
        omp_free(blocks[--count], omp_pteam_mem_alloc);
    return right;
}

int main(int argc, char **argv)
{
    need_a_device();
    size_t size = (size_t)(argc > 1 ? atoi(argv[1]) : 60) << 10;
    int on_chip = 0, right = 0;
    CHECK(!gompx_is_on_chip(&size));
#pragma omp target map(from: on_chip, right)
    {
        volatile char *block = omp_alloc(size, omp_cgroup_mem_alloc);
        block[0] = 1;
        block[size - 1] = 2;
        on_chip = gompx_is_on_chip((void *)block);
        right = !gompx_is_on_chip(&right) && is_right_when_full((void *)block, on_chip) && block[0] + block[size - 1] == 3;
        omp_free((void *)block, omp_cgroup_mem_alloc);
    }
    CHECK(right);
    answer(on_chip ? "on chip" : "falls back");
}
