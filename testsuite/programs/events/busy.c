/* Runs regions from four threads and without waiting, and has a child that exits normally.  */
#include "check.h"
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
    int sum = 0;
    static int later;
#pragma omp parallel num_threads(4) reduction(+: sum)
    for (int i = 0; i < 10; i++) {
#pragma omp target map(tofrom: sum)
        sum++;
    }
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp target map(tofrom: later) nowait
    later++;
    CHECK(sum + later == 41 && chdir("/") == 0);
    if (fork() == 0)
        exit(0);
    CHECK(wait(NULL) > 0);
}
