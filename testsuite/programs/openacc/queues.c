/* Work on three queues, joined by waits, through a shutdown and a restart.  The argument is the number of rounds.  */
#include <openacc.h>

#include "check.h"

enum { N = 64 };

static void round_of_work(int round)
{
    static int left[N], right[N], sum[N], on_host;
#pragma acc data create(left, right, sum)
    {
#pragma acc parallel loop num_gangs(2) num_workers(1) async(1)
        for (int i = 0; i < N; i++)
            left[i] = i;
#pragma acc parallel loop num_gangs(2) num_workers(1) async(2)
        for (int i = 0; i < N; i++)
            right[i] = 2 * i;
#pragma acc parallel loop num_gangs(2) num_workers(1) copyout(on_host) wait(1, 2) async(3)
        for (int i = 0; i < N; i++) {
            sum[i] = left[i] + right[i];
            on_host = acc_on_device(acc_device_host);
        }
#pragma acc update self(sum) async(3)
        if (round % 2)
            acc_wait(3);
        else
            while (!acc_async_test(3))
                ;
        CHECK(acc_async_test_all() && !on_host);
    }
    for (int i = 0; i < N; i++) {
        CHECK(sum[i] == 3 * i);
        sum[i] = 0;
    }
}

int main(int argc, char **argv)
{
    acc_device_t type = acc_get_device_type();
    for (int start = 0; start < 2; start++) {
        acc_init(type);
        for (int round = 0; round < atoi(argv[1]); round++)
            round_of_work(round);
        acc_shutdown(type);
    }
}
