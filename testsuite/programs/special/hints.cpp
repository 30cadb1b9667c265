// gompx.h from C++, with the companion linked in: a sweep over a large array, after a hint or none.
//
// usage: hints none|mapped|prefetch|allocated|results|managed|managed-after-advice
#pragma omp requires unified_shared_memory
#include "check.h"
#include <cerrno>
#include <gompx.h>
#include <string>

constexpr long count = 8 << 20, stride = 1024;
constexpr size_t bytes = count * sizeof(int);

static void check_results(int *array)
{
    int host = omp_get_initial_device();
    CHECK(gompx_prefer_location(array, bytes, 0) == 0 && gompx_prefer_location(array, bytes, host) == 0);
    CHECK(gompx_set_read_mostly(array, bytes, 1) == 0 && gompx_set_read_mostly(array, bytes, 0) == 0);
    CHECK(gompx_prefetch(array, bytes, host) == 0 && gompx_get_memory_kind(array) == GOMPX_MEMORY_OTHER);
    CHECK(gompx_prefetch(nullptr, 1, 0) == EINVAL && gompx_prefetch(array, 0, 0) == EINVAL);
    CHECK(gompx_prefetch(array, bytes, host + 1) == EINVAL);
    int status = gompx_set_coarse_grained(array, bytes, 1);
    printf("coarse-grained: %s\n", status == 0 ? "set" : status == ENOTSUP ? "unsupported" : "failed");
    gompx_trim();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    check_offloading();
    std::string mode = argv[1];
    if (mode == "managed-after-advice") {
        void *earlier = omp_alloc(bytes, ompx_gnu_managed_mem_alloc);
        CHECK(gompx_prefer_location(earlier, bytes, omp_get_initial_device()) == 0);
        omp_free(earlier, ompx_gnu_managed_mem_alloc);
    }
    int *array = static_cast<int *>(mode == "allocated"         ? omp_target_alloc(bytes, 0)
                                    : mode.find("managed") == 0 ? omp_alloc(bytes, ompx_gnu_managed_mem_alloc)
                                                                : malloc(bytes));
    if (mode == "prefetch")
        CHECK(gompx_prefetch(array, bytes, 0) == 0);
    if (mode == "results")
        check_results(array);

#pragma omp target data map(alloc: array[0:count]) if (mode == "mapped")
#pragma omp target teams distribute parallel for
    for (long i = 0; i < count; i += stride)
        array[i] = i;
    CHECK(array[count - stride] == count - stride);
}
