/* Whether there is pinned memory, and whether every device reaches it.  */
#include "probe.h"

int main(void)
{
    need_a_device();
    omp_allocator_handle_t pinned = strict_allocator(omp_default_mem_space, omp_atv_true);
    if (pinned == omp_null_allocator)
        answer("absent");
    const int counts[] = {2, 1000, 3 << 18};
    for (int i = 0; i < 3; i++) {
        int *block = omp_alloc(counts[i] * sizeof *block, pinned), sum = 0;
        CHECK(block);
        for (int device = 0; device < omp_get_num_devices(); device++) {
            check_reached(block, counts[i], device);
#pragma omp target device(device) map(to: block[0:counts[i]]) map(from: sum)
            sum = block[0] + block[counts[i] - 1];
            CHECK(sum == 4);
        }
        omp_free(block, pinned);
    }
    answer("reached");
}
