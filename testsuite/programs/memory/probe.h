/* Each program in this directory tries one feature, and prints what it got on one line.  It must be
   able to run without the companion, so it finds gompx's functions only at run time.  */

#ifndef GOMPX_TEST_PROBE_H
#define GOMPX_TEST_PROBE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "check.h"
#include <dlfcn.h>
#include <gompx.h>
#include <stdint.h>
#include <string.h>

#define OPTIONAL(function) ((__typeof__(&function))dlsym(RTLD_DEFAULT, #function))

__attribute__((noreturn)) static inline void answer(const char *text)
{
    puts(text);
    exit(EXIT_SUCCESS);
}

static inline void need_a_device(void)
{
    if (omp_get_num_devices() == 0)
        answer("no device");
    check_offloading();
}

static inline int is_zero_copy(int device)
{
    int object = 0;
    uintptr_t seen = 0;
#pragma omp target device(device) map(to: object) map(from: seen)
    seen = (uintptr_t)&object;
    return seen == (uintptr_t)&object;
}

/* Answers with the devices that run zero-copy.  */
__attribute__((noreturn)) static inline void answer_with_mapping(void)
{
    int sharing = 0;
    for (int device = 0; device < omp_get_num_devices(); device++)
        sharing += is_zero_copy(device);
    if (sharing == 0 || sharing == omp_get_num_devices())
        answer(sharing ? "zero-copy" : "copies");
    printf("zero-copy on %d of %d\n", sharing, omp_get_num_devices());
    exit(EXIT_SUCCESS);
}

/* A kernel adds to memory that was never mapped.  It faults if it cannot reach it.  */
static inline void check_reached(int *block, int count, int device)
{
    block[0] = block[count - 1] = 1;
#pragma omp target device(device) is_device_ptr(block)
    block[count - 1] += block[0] + !omp_is_initial_device();
    CHECK(block[count - 1] == 3);
}

#endif
