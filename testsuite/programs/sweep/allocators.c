/* Pinned and managed memory, which kernels must reach if it is given at all, and the hints.  */
#include "memory/probe.h"
#include "sweep.h"

static void use(omp_allocator_handle_t allocator, int count)
{
    int *block = omp_calloc(count, sizeof *block, allocator);
    SUCCEEDS(block);
    block[0] = 1;
    /* A hint may be refused.  */
    OPTIONAL(gompx_prefetch)(block, count * sizeof *block, 0);
    OPTIONAL(gompx_set_read_mostly)(block, count * sizeof *block, 1);
#pragma omp target is_device_ptr(block)
    block[count - 1] += block[0] + 1;
    IS_RIGHT(block[count - 1] == 2);
    omp_free(block, allocator);
}

int main(void)
{
    omp_allocator_handle_t allocators[] = {strict_allocator(omp_default_mem_space, omp_atv_true),
                                           strict_allocator(ompx_gnu_managed_mem_space, omp_atv_false)};
    for (int i = 0; i < 2; i++) {
        use(allocators[i], SMALL);
        use(allocators[i], LARGE);
        omp_destroy_allocator(allocators[i]);
    }
    OPTIONAL(gompx_trim)();
    puts("right");
}
