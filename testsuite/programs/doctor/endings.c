/* Launches three kernels on the last device, and ends as its argument says.

     endings return|fail|abort|crash|idle  */
#include "check.h"
#include <signal.h>
#include <string.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    int aborts = !strcmp(argv[1], "abort");
    for (int round = 0; round < 3; round++) {
#pragma omp target device(omp_get_num_devices() - 1) if(strcmp(argv[1], "idle"))
        if (aborts)
            abort();
    }
    if (!strcmp(argv[1], "crash"))
        raise(SIGKILL);
    return strcmp(argv[1], "fail") ? 0 : 3;
}
