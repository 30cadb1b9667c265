/* A shared library with an image of its own.  */
#ifdef REQUIRED
#pragma omp requires unified_shared_memory
#endif
#include <omp.h>

static int calls;
#pragma omp declare target(calls)

/* Returns 100 times the device's number, plus the number of calls on it.  */
int library_region(int device)
{
    int result = -1;
#pragma omp target device(device) map(tofrom: result)
    if (!omp_is_initial_device())
        result = 100 * omp_get_device_num() + ++calls;
    return result;
}
