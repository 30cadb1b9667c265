/* gompx's additions to OpenMP, for C and C++.  docs/memory.md explains when to use which.

   The functions need the companion library:
     -Wl,--push-state,--no-as-needed -lgompx -lgomp -Wl,--pop-state
   So do the two allocators, before libgomp 16.  gompx_is_on_chip needs nothing.  */

#ifndef GOMPX_H
#define GOMPX_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    /* Ordinary host memory, or anything that gompx did not allocate.  */
    GOMPX_MEMORY_OTHER = 0,
    GOMPX_MEMORY_PINNED = 1,
    GOMPX_MEMORY_MANAGED = 2,
    /* A device's own, which the host cannot touch.  */
    GOMPX_MEMORY_DEVICE = 3
} gompx_memory_kind_t;

gompx_memory_kind_t gompx_get_memory_kind(const void *address);

/* Hints for managed memory, and for ordinary memory on a device that can share it.  None changes
   the contents.  DEVICE is an OpenMP device number, the host's included.  Each returns 0, or
   EINVAL for a bad range or device, ENOTSUP if the hint means nothing for this memory or GPU, or
   EIO after a message from the driver.  */

/* Moves the pages to DEVICE before its next region.  */
int gompx_prefetch(const void *start, size_t size, int device);
/* Keeps the pages on DEVICE where it can.  */
int gompx_prefer_location(const void *start, size_t size, int device);
/* Lets each reader have a copy, which makes writes expensive.  */
int gompx_set_read_mostly(const void *start, size_t size, int on);
/* AMD only: faster, but coherent with the host only between regions.  */
int gompx_set_coarse_grained(const void *start, size_t size, int on);

/* Gives back all idle memory, for another library that is about to need it.  */
void gompx_trim(void);

#ifdef __cplusplus
}
#endif

#ifdef _OPENMP
#include <omp.h>

/* The names of later releases, for host code.  */
#if __GNUC__ < 15
#define ompx_gnu_pinned_mem_alloc ((omp_allocator_handle_t)200)
#endif
#if __GNUC__ < 16
#define ompx_gnu_managed_mem_alloc ((omp_allocator_handle_t)201)
#define ompx_gnu_managed_mem_space ((omp_memspace_handle_t)200)
#endif

/* In a target region: whether BLOCK, which came from an OpenMP allocator, is in the team's
   low-latency pool rather than in the memory that a full pool falls back to.  */
static inline int gompx_is_on_chip(const void *block)
{
#if __GNUC__ >= 14
    if (!block || omp_is_initial_device())
        return 0;

    /* Both vendors put on-chip memory in an aligned window of at least 16 MiB, which a probe finds.
       Asking the hardware would take assembly, which the host's compiler would reject.  */
    const omp_alloctrait_t traits[] = {{omp_atk_access, omp_atv_pteam}, {omp_atk_fallback, omp_atv_null_fb}};
    omp_allocator_handle_t pool = omp_init_allocator(omp_low_lat_mem_space, 2, traits);
    if (pool == omp_null_allocator)
        return 0;
    void *probe = omp_alloc(1, pool);
    __UINTPTR_TYPE__ distance = (__UINTPTR_TYPE__)probe ^ (__UINTPTR_TYPE__)block;
    int is_full = !probe;
    omp_free(probe, pool);
    omp_destroy_allocator(pool);
    if (!is_full)
        return distance >> 24 == 0;

    /* libgomp's header of a block names the allocator that served it in the end,
       and the first word of a user's allocator is its memory space.  */
    __UINTPTR_TYPE__ served = ((const __UINTPTR_TYPE__ *)block)[-2];
    if (served > 255)
        return *(const __UINTPTR_TYPE__ *)served == omp_low_lat_mem_space;
    return served >= omp_low_lat_mem_alloc && served <= omp_thread_mem_alloc;
#else
    (void)block;
    return 0;
#endif
}
#endif

#endif
