/* A library that is linked to other_runtime.c, with the functions of extension.c for a block.  */
#include <stddef.h>

void *omp_alloc(size_t size, size_t allocator);
void omp_free(void *block, size_t allocator);

static void *kept;

int allocate(void)
{
    return (kept = omp_alloc(1, 12345)) != NULL;
}

void release(void)
{
    omp_free(kept, 12345);
}
