/* Whether omp_target_is_accessible answers for each pointer and each device.  */
#include "probe.h"

static int mistakes;

static void expect(int expected, const void *start, size_t size, int device)
{
    mistakes += !omp_target_is_accessible(start, size, device) != !expected;
}

/* A block that device 0 reaches, if there is one, and no byte far past it.  */
static void check_block(omp_allocator_handle_t allocator)
{
    char *block = allocator == omp_null_allocator ? NULL : omp_alloc(1000, allocator);
    if (!block)
        return;
    expect(1, block, 1000, 0);
    expect(1, block + 999, 1, 0);
    expect(is_zero_copy(0), block + 500, 1000, 0);
    omp_free(block, allocator);
}

int main(void)
{
    need_a_device();
    char *ordinary = malloc(100);
    for (int device = 0; device < omp_get_num_devices(); device++) {
        int shares = is_zero_copy(device), other = (device + 1) % omp_get_num_devices();
        expect(0, NULL, 1, device);
        expect(0, ordinary, 0, device);
        expect(0, ordinary, SIZE_MAX, device);
        expect(shares, ordinary, 100, device);

        char *own = omp_target_alloc(100, device);
        expect(1, own + 10, 90, device);
        expect(shares, own + 10, 91, device);
        if (other != device && !shares)
            expect(is_zero_copy(other), own, 100, other);
        omp_target_free(own, device);
        expect(shares, own, 100, device);
    }
    check_block(strict_allocator(omp_default_mem_space, omp_atv_true));
    check_block(strict_allocator(ompx_gnu_managed_mem_space, omp_atv_false));
    answer(mistakes ? "inexact" : "exact");
}
