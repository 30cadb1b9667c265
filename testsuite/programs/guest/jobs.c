/* A library that does all that starts a thread or looks up a symbol.  It is OpenMP or OpenACC, as it is built.  */
#include "check.h"

#pragma GCC diagnostic ignored "-Wunknown-pragmas"

enum { LARGE = 4 << 20 };

void first_region(void)
{
    int ran = 0;
#pragma omp target map(ran)
#pragma acc parallel num_gangs(1) copy(ran)
    ran = 1;
    CHECK(ran);
}

void other_jobs(void)
{
    char *data = calloc(LARGE, 1);
#pragma omp target map(data[0:LARGE]) nowait
#pragma acc parallel num_gangs(1) copy(data[0:LARGE]) async
    data[LARGE - 1] = 1;
#pragma omp taskwait
#pragma acc wait
    CHECK(data[LARGE - 1] == 1);
    free(data);

#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == omp_get_num_threads() - 1) {
        omp_allocator_handle_t pinned = strict_allocator(omp_default_mem_space, omp_atv_true);
        omp_free(omp_alloc(8, omp_default_mem_alloc), omp_null_allocator);
        omp_free(omp_alloc(8, pinned), pinned);
        first_region();
    }
}
