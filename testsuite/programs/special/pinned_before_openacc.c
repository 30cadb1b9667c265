/* A pinned allocation that comes first leaves the GPU to OpenACC, whose queue then copies it in order.  */
#include "check.h"
#include <openacc.h>

enum { N = 64 };

int main(void)
{
    int *values = omp_calloc(N, sizeof *values, strict_allocator(omp_default_mem_space, omp_atv_true));
    CHECK(values);
#pragma acc parallel loop copy(values[0:N]) async
    for (int i = 0; i < N; i++)
        values[i] += acc_on_device(acc_device_not_host);
#pragma acc wait
    CHECK(values[N - 1] == 1);
}
