/* A device calls a function through its host address, from the very first launch.  */
#include "check.h"

#if __GNUC__ >= 14
#pragma omp begin declare target indirect
int on_device(void)
{
    return !omp_is_initial_device();
}
#pragma omp end declare target

int main(void)
{
    int (*volatile host_address)(void) = on_device;
    int (*function)(void) = host_address;
    for (int round = 0; round < 2; round++) {
        int calls = 0;
#pragma omp target teams distribute reduction(+: calls) firstprivate(function)
        for (int i = 0; i < 20; i++)
            calls += function();
        CHECK(calls == 20);
    }
}
#else
int main(void)
{
    return SKIPPED;
}
#endif
