/* What the test programs share.  */

#ifndef GOMPX_TEST_CHECK_H
#define GOMPX_TEST_CHECK_H

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

/* The exit status of a program whose subject this GCC lacks.  */
#define SKIPPED 77

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(EXIT_FAILURE); \
        } \
    } while (0)

/* Null if libgomp refuses the traits.  Allocations that fail are null, too.  */
static inline omp_allocator_handle_t strict_allocator(omp_memspace_handle_t space, omp_uintptr_t pinned)
{
    omp_alloctrait_t traits[] = {{omp_atk_fallback, omp_atv_null_fb}, {omp_atk_pinned, pinned}};
    return omp_init_allocator(space, 2, traits);
}

#ifdef _OPENMP
/* libgomp falls back to the host silently, where most checks would pass.  */
static inline void check_offloading(void)
{
    CHECK(omp_get_num_devices() > 0);
    for (int device = 0; device < omp_get_num_devices(); device++) {
        int on_host = 1;
#pragma omp target device(device) map(from: on_host)
        on_host = omp_is_initial_device();
        CHECK(!on_host);
    }
}
#endif

#endif
