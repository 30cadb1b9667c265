/* OpenACC beside OpenMP.  GCC links only one of them into a file, so with -fopenacc this is a library.  */
int last_of_ten(void);

#ifdef _OPENACC
#include <openacc.h>

int last_of_ten(void)
{
    int values[10] = {0}, on_host = 1;
#ifdef SELECT
    acc_set_device_type(acc_device_nvidia);
#endif
#pragma acc data copy(values)
#pragma acc parallel loop copyout(on_host)
    for (int i = 0; i < 10; i++) {
        values[i] += i;
        on_host = acc_on_device(acc_device_host);
    }
    return on_host ? -values[9] : values[9];
}
#else
#include "memory/probe.h"

int main(int argc, char **argv)
{
    need_a_device();
    CHECK(last_of_ten() == atoi(argv[1]));
    answer_with_mapping();
}
#endif
