/* A library that never offloads. Its function returns 1 if its wait has reached its own runtime.  */
#include <unistd.h>

int waits(void)
{
    int is_done = 0, was_done = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp task shared(is_done)
        {
#pragma omp task shared(is_done)
            {
                usleep(50000);
                is_done = 1;
            }
            /* At -O2 this jumps to GOMP_taskwait, which then sees a return address in libgomp.  */
#pragma omp taskwait
        }
#pragma omp taskwait
        was_done = is_done;
    }
    return was_done;
}
