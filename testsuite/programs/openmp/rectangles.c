/* omp_target_memcpy_rect in each direction, with rows that do and do not start on a word.  */
#include <string.h>

#include "check.h"

enum { PLANES = 3, ROWS = 5 };

static void check_shape(int rank, size_t width, size_t x)
{
    int host = omp_get_initial_device(), device = omp_get_default_device();
    size_t size = PLANES * ROWS * width;
    size_t shape[] = {PLANES, ROWS, width}, volume[] = {2, 3, width - 4}, from[] = {1, 2, x}, to[] = {0, 1, 1};
    char *source = malloc(size), *expected = calloc(size, 1), *result = calloc(size, 1);
    char *first = omp_target_alloc(size, device), *second = omp_target_alloc(size, device);
    for (size_t i = 0; i < size; i++)
        source[i] = 1 + i % 127;

    int skip = 3 - rank;
#define COPY(a, b, a_offsets, b_offsets, a_device, b_device) \
    CHECK(!omp_target_memcpy_rect(a, b, 1, rank, volume + skip, a_offsets + skip, b_offsets + skip, shape + skip, \
                                  shape + skip, a_device, b_device))
    COPY(expected, source, to, from, host, host);
    COPY(first, source, to, from, device, host);
    COPY(second, first, from, to, device, device);
    COPY(result, second, to, from, host, device);
    CHECK(!memcmp(result, expected, size) && expected[width + 1]);

    omp_target_free(first, device);
    omp_target_free(second, device);
    free(source), free(expected), free(result);
}

int main(void)
{
    check_offloading();
    for (int rank = 2; rank <= 3; rank++) {
        check_shape(rank, 16, 0);
        check_shape(rank, 16, 3);
        check_shape(rank, 13, 2);
        check_shape(rank, 100000, 1);
    }
}
