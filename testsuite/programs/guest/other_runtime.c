/* Stands in for an OpenMP runtime that is not libgomp.  Its blocks have no header
   of libgomp's kind, and it cannot offload.  */
#include <stddef.h>
#include <sys/mman.h>

static int allocations, frees;

void *omp_alloc(size_t size, size_t allocator)
{
    allocations += allocator == 12345;
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void omp_free(void *block, size_t allocator)
{
    frees += munmap(block, 1) == 0 && allocator == 12345;
}

int is_balanced(void)
{
    return allocations > 0 && allocations == frees;
}
