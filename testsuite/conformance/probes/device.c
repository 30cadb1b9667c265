/* Succeeds if a region runs on a device. */
#include <omp.h>

#ifdef SHARED_MEMORY
#pragma omp requires unified_shared_memory
#endif

int main(void)
{
    int on_host = 1;
#pragma omp target map(tofrom : on_host)
    on_host = omp_is_initial_device();
    return on_host;
}
