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
