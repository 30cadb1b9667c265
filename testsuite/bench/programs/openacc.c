/* The OpenACC case: blocks of SIZE floats go up, through a kernel and down, on three queues.  */
#include "bench.h"

#include <openacc.h>

enum { BLOCKS = 12, QUEUES = 3 };

static float *values;

static bool prepare(void)
{
    CHECK((values = calloc(BLOCKS * size, sizeof *values)));
#pragma acc enter data create(values[:BLOCKS * size])
    return true;
}

static void pipeline(void)
{
    /* Static, since GCC's AMD plugin reads it only when the queue comes to each region.  */
    static int n;
    n = size;
    for (int index = 0; index < BLOCKS; index++) {
        float *block = values + index * size;
#pragma acc update device(block[:n]) async(index % QUEUES)
#pragma acc parallel loop present(block[:n]) async(index % QUEUES)
        for (int i = 0; i < n; i++)
            block[i] += acc_on_device(acc_device_not_host) != 0;
#pragma acc update self(block[:n]) async(index % QUEUES)
    }
#pragma acc wait
}

static void finish(void)
{
#pragma acc exit data delete(values[:BLOCKS * size])
    for (size_t i = 0; i < BLOCKS * size; i++)
        CHECK(values[i] == steps);
    free(values);
}

int main(int argc, char **argv)
{
    static const struct bench_case cases[] = {{"pipeline", prepare, pipeline, finish}, {NULL}};
    return run_cases(argc, argv, cases);
}
