/* Each kind of OpenACC construct, on queues and off them, and a restart.  */
#include "sweep.h"
#include <openacc.h>

static void synchronous(void)
{
    int *small = numbers(SMALL), sum = 0;
#pragma acc parallel loop num_gangs(2) num_workers(1) reduction(+: sum) copy(small[0:SMALL])
    for (int i = 0; i < SMALL; i++)
        sum += ++small[i];
    IS_RIGHT(sum == SMALL + 3 && small[0] == 2);
    free(small);
}

static void queued(void)
{
    int *small = numbers(SMALL), *large = numbers(LARGE);
#pragma acc enter data copyin(large[0:LARGE]) async(1)
#pragma acc parallel num_gangs(1) num_workers(1) present(large[0:LARGE]) async(1)
    large[LARGE - 1] *= 5;
#pragma acc parallel num_gangs(1) num_workers(1) present(large[0:LARGE]) copy(small[0:SMALL]) wait(1) async(2)
    small[0] += large[LARGE - 1]++;
#pragma acc exit data copyout(large[0:LARGE]) async(2)
    /* An error counts as busy, so this must not wait for ever.  */
    for (int polls = 0; polls < 3 && !acc_async_test(2); polls++)
        ;
#pragma acc wait
    IS_RIGHT(small[0] == 11 && large[LARGE - 1] == 11 && large[0] == 1);
    free(small);
    free(large);
}

static void routines(void)
{
    int in = 6, out = 0, *block = acc_malloc(sizeof in);
    SUCCEEDS(block);
    acc_memcpy_to_device(block, &in, sizeof in);
    acc_memcpy_from_device_async(&out, block, sizeof out, 3);
    acc_wait(3);
    IS_RIGHT(out == 6);
    acc_free(block);
}

int main(void)
{
    synchronous();
    queued();
    routines();
    acc_device_t type = acc_get_device_type();
    acc_shutdown(type);
    acc_init(type);
    synchronous();
    puts("right");
}
