/* OpenACC and OpenMP in one program.  */
#include "memory/probe.h"

int main(void)
{
    int values[10] = {0};
    need_a_device();
#pragma acc data copy(values)
#pragma acc parallel loop
    for (int i = 0; i < 10; i++)
        values[i] += i;
    CHECK(values[9] == 9);
    answer_with_mapping();
}
