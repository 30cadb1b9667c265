#include "check.h"

int main(void)
{
    check_offloading();
    volatile int *block = omp_target_alloc(sizeof *block, 0);
    CHECK(block);
    fputs("reading\n", stderr);
    return *block & 0;
}
