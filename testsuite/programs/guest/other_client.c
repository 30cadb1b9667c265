/* A library that is linked to other_runtime.c.  */
#include <stddef.h>

void *omp_alloc(size_t size, size_t allocator);
void omp_free(void *block, size_t allocator);
int other_runtime_is_balanced(void);

/* At -O2 this jumps to omp_free, which then sees no return address in this function.  */
static __attribute__((noipa)) void release(void *block)
{
    omp_free(block, 12345);
}

int allocates(void)
{
    release(omp_alloc(1, 12345));
    return other_runtime_is_balanced();
}
