/* The omp_target_* routines, at sizes on both sides of the pool's and the staging limits.  */
#include "check.h"
#include <string.h>

/* Read-only pages cannot be locked for a direct copy.  */
static const char constant[300000] = {[0] = 1, [299999] = 2};

static void round_trip(int device, size_t size)
{
    int host = omp_get_initial_device();
    unsigned char *in = malloc(size), *out = calloc(size, 1);
    unsigned char *first = omp_target_alloc(size, device), *second = omp_target_alloc(size + 1, device);
    CHECK(in && out && first && second);
    for (size_t i = 0; i < size; i++)
        in[i] = i * 7 + size;
    CHECK(omp_target_memcpy(first, in, size, 0, 0, device, host) == 0);
    CHECK(omp_target_memcpy(second, first, size, 1, 0, device, device) == 0);
#pragma omp target device(device) is_device_ptr(second)
    second[size]++;
    in[size - 1]++;
    CHECK(omp_target_memcpy(out, second, size, 0, 1, host, device) == 0);
    CHECK(memcmp(in, out, size) == 0);
    omp_target_free(first, device);
    omp_target_free(second, device);
    free(in);
    free(out);
}

static void rectangle_and_association(int device)
{
    int grid[4][5] = {{0}}, patch[2][2] = {{1, 2}, {3, 4}};
    const size_t volume[] = {2, 2}, at[] = {1, 2}, origin[] = {0, 0}, shape[] = {4, 5};
    void *block = omp_target_alloc(sizeof grid, device);
    CHECK(omp_target_associate_ptr(grid, block, sizeof grid, 0, device) == 0);
#pragma omp target update device(device) to(grid)
    CHECK(omp_target_memcpy_rect(block, patch, sizeof(int), 2, volume, at, origin, shape, volume, device,
                                 omp_get_initial_device()) == 0);
#pragma omp target update device(device) from(grid)
    CHECK(grid[1][2] == 1 && grid[2][3] == 4 && grid[1][4] == 0);
    CHECK(omp_target_disassociate_ptr(grid, device) == 0);
    omp_target_free(block, device);
}

static void fill(int device)
{
#if __GNUC__ >= 16
    char bytes[16], *block = omp_target_alloc(sizeof bytes, device);
    omp_target_memset(block, '.', sizeof bytes, device);
    omp_target_memset(block + 1, 'a', 2, device);
    omp_target_memset(block + 5, 'b', 9, device);
    CHECK(omp_target_memcpy(bytes, block, sizeof bytes, 0, 0, omp_get_initial_device(), device) == 0);
    CHECK(memcmp(bytes, ".aa..bbbbbbbbb..", sizeof bytes) == 0);
    omp_target_free(block, device);
#endif
}

int main(void)
{
    check_offloading();
    for (int device = 0; device < omp_get_num_devices(); device++) {
        const size_t sizes[] = {1, 255, 4096, 256 << 10, (2 << 20) - 1, 3 << 20, 100, 3 << 20};
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
            round_trip(device, sizes[i]);
        rectangle_and_association(device);
        fill(device);

        const char *bytes = constant;
        int sum = 0;
#pragma omp target device(device) map(to: bytes[0:sizeof constant]) map(from: sum)
        sum = bytes[0] + bytes[sizeof constant - 1];
        CHECK(sum == 3);
    }
}
