/* Fails in its second kernel, after it has freed a block whose address it prints.  */
#include "check.h"

static void first(int *block)
{
#pragma omp target is_device_ptr(block)
    *block = 1;
}

int main(void)
{
    int *block = omp_target_alloc(4000, 0);
    first(block);
    omp_target_free(block, 0);
    printf("%p", (void *)block);
#pragma omp target
    __builtin_trap();
}
