/* OpenACC beside OpenMP.  GCC links only one of them into a file, so with -fopenacc this is a library.  */
int last_of_ten(void);

#ifdef _OPENACC
int last_of_ten(void)
{
    int values[10] = {0};
#pragma acc data copy(values)
#pragma acc parallel loop
    for (int i = 0; i < 10; i++)
        values[i] += i;
    return values[9];
}
#else
#include "memory/probe.h"

int main(void)
{
    need_a_device();
    CHECK(last_of_ten() == 9);
    answer_with_mapping();
}
#endif
