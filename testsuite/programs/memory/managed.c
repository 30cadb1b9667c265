/* Whether there is managed memory on each device, and whether it can be freed from any.  */
#include "probe.h"

int main(void)
{
    need_a_device();
    omp_allocator_handle_t managed = strict_allocator(ompx_gnu_managed_mem_space, omp_atv_false);
    if (managed == omp_null_allocator)
        answer("absent");
    int devices = omp_get_num_devices(), served = 0;
    for (int device = 0; device < devices; device++) {
        omp_set_default_device(device);
        int *strict = omp_alloc(1000 * sizeof(int), managed);
        if (!strict)
            continue;
        int *large = omp_calloc(1 << 20, sizeof(int), ompx_gnu_managed_mem_alloc);
        CHECK(large && large[12345] == 0);
        check_reached(strict, 1000, device);
        check_reached(large, 1 << 20, device);
        omp_set_default_device((device + 1) % devices);
        omp_free(strict, managed);
        omp_free(large, ompx_gnu_managed_mem_alloc);
        served++;
    }
    if (served == 0 || served == devices)
        answer(served ? "reached" : "no SVM");
    printf("reached on %d of %d\n", served, devices);
}
