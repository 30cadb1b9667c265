/* Shuts the device down after queued work, while pinned memory is in use, and opens it again.
   It is OpenMP or OpenACC, as it is built.  */
#include "check.h"
#include <openacc.h>

#pragma GCC diagnostic ignored "-Wunknown-pragmas"

enum { ROUNDS = 6 };

int main(void)
{
    static int count;
    acc_device_t type = acc_get_device_type();
    int *pinned = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        acc_set_device_type(type);
        if (!pinned)
            pinned = omp_calloc(1, sizeof *pinned, strict_allocator(omp_default_mem_space, omp_atv_true));
#pragma omp target map(count) is_device_ptr(pinned) nowait
#pragma acc parallel num_gangs(1) copy(count) deviceptr(pinned) async(round)
        *pinned += ++count;
#pragma omp taskwait
#pragma acc wait
        acc_shutdown(type);
    }
    CHECK(count == ROUNDS && *pinned == ROUNDS * (ROUNDS + 1) / 2);
}
