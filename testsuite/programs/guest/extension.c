/* A library whose functions return 1 if all of their calls have reached one runtime: its own.  */
#ifdef REQUIRED
#pragma omp requires unified_shared_memory
#endif
#include <omp.h>
#include <stddef.h>
#include <stdint.h>

int threads(void)
{
    int count = 0;
#pragma omp parallel num_threads(2) reduction(+: count)
    count++;
    return count == 2;
}

/* The default allocator is set behind the companion's back, and used through it.  */
int aligned(void)
{
    omp_alloctrait_t trait = {omp_atk_alignment, 1 << 16};
    omp_allocator_handle_t allocator = omp_init_allocator(omp_default_mem_space, 1, &trait);
    omp_set_default_allocator(allocator);
    void *block = omp_realloc(omp_alloc(1, omp_null_allocator), 9, omp_null_allocator, omp_null_allocator);
    int is_aligned = block && (uintptr_t)block % trait.value == 0;
    omp_free(block, omp_null_allocator);
    omp_set_default_allocator(omp_default_mem_alloc);
    omp_destroy_allocator(allocator);
    return is_aligned;
}

static void *kept;

int allocate(void)
{
    return (kept = omp_alloc(1, omp_default_mem_alloc)) != NULL;
}

/* At -O2 this jumps to omp_free, which then sees a return address in the caller.  */
void release(void)
{
    omp_free(kept, omp_null_allocator);
}

#ifdef OFFLOADS
int offloads(void)
{
    static int sum;
    sum = 1;
#pragma omp target data map(sum)
    {
#pragma omp target map(sum) nowait
        sum += 1 + omp_is_initial_device();
#pragma omp taskwait
    }
    return sum == 2;
}
#endif
