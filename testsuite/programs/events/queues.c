/* Uses two OpenACC queues, and then none.  */
#include "check.h"

int main(void)
{
    int a = 0, b = 0;
#pragma acc serial copy(a) async(1)
    a = 1;
#pragma acc parallel num_gangs(2) num_workers(1) copy(b) async(2)
    b = 2;
#pragma acc wait
#pragma acc serial copy(a)
    a += 2;
    CHECK(a == 3 && b == 2);
}
