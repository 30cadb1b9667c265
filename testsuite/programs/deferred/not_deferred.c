/* nowait regions that would go wrong if they were deferred.

   usage: not_deferred LIBRARY
   The library is this file without device code.  */
#include "check.h"
#include <dlfcn.h>

int add_one(void)
{
    static int count;
#pragma omp target map(count) nowait
    count++;
#pragma omp taskwait
    return count;
}

/* Another thread runs the task, and the taskwait is not for the task's own children.  */
static void from_another_threads_frame(void)
{
    int result = 0, has_started = 0;
#pragma omp task shared(result, has_started)
    {
        __atomic_store_n(&has_started, 1, __ATOMIC_SEQ_CST);
#pragma omp target map(result) nowait
        for (volatile int i = 0; i < 10000; i++)
            result = !omp_is_initial_device();
    }
    while (!__atomic_load_n(&has_started, __ATOMIC_SEQ_CST))
        ;
#pragma omp taskwait
    CHECK(result);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && add_one() == 1);
    int (*on_host)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "add_one");
    CHECK(on_host() == 1);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1 && __GNUC__ >= 13)
        from_another_threads_frame();
}
