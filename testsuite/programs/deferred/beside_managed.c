/* Says whether a kernel had ended on return, before and after the program has managed memory.
   It is OpenMP or OpenACC, as it is built.  */
#include "check.h"

/* Only GCC 16 and later have a name for it under -fopenacc.  */
#define MANAGED_SPACE ((omp_memspace_handle_t)200)

#pragma GCC diagnostic ignored "-Wunknown-pragmas"

static void start_a_kernel(volatile int *flag)
{
    *flag = 0;
#pragma omp target is_device_ptr(flag) nowait
#pragma acc parallel num_gangs(1) deviceptr(flag) async
    *flag = 1;
    puts(*flag ? "ended" : "running");
#pragma omp taskwait
#pragma acc wait
    CHECK(*flag);
}

int main(void)
{
    int *flag = omp_alloc(sizeof *flag, strict_allocator(omp_default_mem_space, omp_atv_true));
    start_a_kernel(flag);
    CHECK(omp_alloc(1, strict_allocator(MANAGED_SPACE, omp_atv_false)));
    start_a_kernel(flag);
}
