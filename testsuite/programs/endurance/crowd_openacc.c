/* Sixteen host threads share the OpenACC queues of every device.  */
#include "check.h"
#include <openacc.h>
#include <pthread.h>
#include <stdint.h>

enum { THREADS = 16, ROUNDS = 4, QUEUES = 3, N = 64 };

static acc_device_t type;
static int devices;

static void *work(void *argument)
{
    int id = (intptr_t)argument, values[N];
    acc_set_device_num(id % devices, type);
    for (int round = 0; round < ROUNDS; round++) {
        int queue = (id + round) % QUEUES;
        for (int i = 0; i < N; i++)
            values[i] = id + i;
#pragma acc parallel loop num_gangs(2) num_workers(1) copy(values) async(queue)
        for (int i = 0; i < N; i++)
            values[i] += round + acc_on_device(acc_device_not_host);
        acc_wait(queue);
        for (int i = 0; i < N; i++)
            CHECK(values[i] == id + i + round + 1);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    type = acc_get_device_type();
    devices = acc_get_num_devices(type);
    acc_init(type);
    for (intptr_t id = 0; id < THREADS; id++)
        CHECK(pthread_create(&threads[id], NULL, work, (void *)id) == 0);
    for (int id = 0; id < THREADS; id++)
        CHECK(pthread_join(threads[id], NULL) == 0);
    printf("%d threads, %d devices\n", THREADS, devices);
}
