/* One loop, on each kind of memory that docs/memory.md describes.

   usage: memory_kinds copy|pinned|managed|shared

   Run `shared' with GOMP_RUNTIME_USM=enabled.  */

#include <gompx.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 100000 };

/* Returns the address at which the device saw the array, or 0 if the loop ran on the host.  */
static uintptr_t double_mapped(double *values)
{
    uintptr_t seen = 0;
#pragma omp target map(tofrom: values[0:N], seen)
    {
#pragma omp parallel for simd
        for (int i = 0; i < N; i++)
            values[i] *= 2;
        seen = omp_is_initial_device() ? 0 : (uintptr_t)values;
    }
    return seen;
}

/* Managed memory needs no map: its address is a device address already.  */
static uintptr_t double_in_place(double *values)
{
    uintptr_t seen = 0;
#pragma omp target is_device_ptr(values) map(tofrom: seen)
    {
#pragma omp parallel for simd
        for (int i = 0; i < N; i++)
            values[i] *= 2;
        seen = omp_is_initial_device() ? 0 : (uintptr_t)values;
    }
    return seen;
}

int main(int argc, char **argv)
{
    const char *kind = argc == 2 ? argv[1] : "";
    omp_allocator_handle_t allocator = omp_default_mem_alloc;
    if (!strcmp(kind, "pinned")) {
        allocator = ompx_gnu_pinned_mem_alloc;
    } else if (!strcmp(kind, "managed")) {
        allocator = ompx_gnu_managed_mem_alloc;
    } else if (strcmp(kind, "copy") && strcmp(kind, "shared")) {
        fprintf(stderr, "usage: %s copy|pinned|managed|shared\n", argv[0]);
        return EXIT_FAILURE;
    }

    double *values = omp_alloc(N * sizeof *values, allocator);
    if (!values) {
        fprintf(stderr, "there is no %s memory\n", kind);
        return EXIT_FAILURE;
    }
    for (int i = 0; i < N; i++)
        values[i] = i;
    uintptr_t seen = allocator == ompx_gnu_managed_mem_alloc ? double_in_place(values) : double_mapped(values);

    int right = 1;
    for (int i = 0; i < N; i++)
        right &= values[i] == 2.0 * i;
    const char *where = !seen ? "on the HOST" : seen == (uintptr_t)values ? "in place" : "on a copy";
    printf("%s: the device worked %s: %s\n", kind, where, right ? "right" : "WRONG");
    omp_free(values, allocator);
    return right && seen ? EXIT_SUCCESS : EXIT_FAILURE;
}
