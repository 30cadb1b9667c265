/* A kernel has the host work on a mapped variable and on one of its own stack.  */
#pragma omp requires reverse_offload
#ifdef SHARED
#pragma omp requires unified_shared_memory
#endif

#include <stdint.h>

#include "check.h"

int main(void)
{
    int mapped = 1;
    for (int round = 1; round <= 3; round++) {
        int local_after = 0, was_original = 0;
        uintptr_t address = (uintptr_t)&mapped;
#pragma omp target map(tofrom: mapped, local_after, was_original) nowait
        {
            int local[4] = {10, 20, 30, round};
            mapped *= 2;
#pragma omp target device(ancestor: 1) map(always, tofrom: mapped, was_original) map(tofrom: local)
            {
                was_original = (uintptr_t)&mapped == address;
                mapped += 1;
                local[3] += local[0];
            }
            local_after = local[3];
        }
#pragma omp taskwait
        CHECK(local_after == round + 10 && mapped == (2 << round) - 1);
        CHECK(was_original);
    }
}
