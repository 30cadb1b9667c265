/* Copies COUNT bytes one by one, prints its peak of resident memory in KiB, and may then be killed.

   usage: copies COUNT exit|kill  */
#include "check.h"
#include <signal.h>

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    check_offloading();
    char byte = 0, *block = omp_target_alloc(1, 0);
    for (int i = atoi(argv[1]); i > 0; i--)
        CHECK(omp_target_memcpy(&byte, block, 1, 0, 0, omp_get_initial_device(), 0) == 0);
    if (*argv[2] == 'k')
        raise(SIGKILL);
    /* getrusage would include the peak of the process that started this one.  */
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long peak;
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %ld", &peak) == 1)
            printf("%ld", peak);
}
