/* OpenACC's two counts, its routines, and a construct with more arguments than fit in registers.
   An argument picks a mistake that libgomp dies of.  */

#include <openacc.h>
#include <string.h>

#include "check.h"

enum { N = 100, QUEUES = 9, LARGE_QUEUE = 70000 };

int x[N], parts[QUEUES], sum;

int main(int argc, char **argv)
{
    acc_init(acc_get_device_type());
    acc_copyin(x, sizeof x); /* copyin */
#pragma acc data copy(x) /* data */
    {
#pragma acc parallel present(x) num_gangs(1) /* region */
        x[0] = 7;
        acc_copyout(x, sizeof x); /* copyout */
        acc_delete(x, sizeof x); /* delete-structured */
        CHECK(x[0] == 0);
#pragma acc update self(x[0:1]) /* update */
    }
    CHECK(x[0] == 7);

    if (argc > 1 && strcmp(argv[1], "present") == 0) {
#pragma acc parallel present(x) /* not-present */
        x[0] = 1;
    } else if (argc > 1) {
        acc_update_device(x, sizeof x); /* not-mapped */
    }

#pragma acc data create(parts) copyout(sum)
    {
        for (int queue = 0; queue < QUEUES; queue++) {
#pragma acc parallel present(parts) num_gangs(1) async(queue)
            parts[queue] = queue + 1;
        }
#pragma acc parallel present(parts, sum) num_gangs(1) num_workers(1) async(LARGE_QUEUE) wait(0, 1, 2, 3, 4, 5, 6, 7, 8)
        {
            sum = 0;
            for (int queue = 0; queue < QUEUES; queue++)
                sum += parts[queue];
        }
#pragma acc wait(0, 1, 2, 3, 4, 5, 6, LARGE_QUEUE)
    }
    CHECK(sum == QUEUES * (QUEUES + 1) / 2);
    return 0;
}
