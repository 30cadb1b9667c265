/* Runs a region on each device, and prints where it ran.  Works without any.  */
#include "check.h"

int nvptx(void)
{
    return 1;
}

int gcn(void)
{
    return 2;
}

#pragma omp declare variant(nvptx) match(device = {arch(nvptx)})
#pragma omp declare variant(gcn) match(device = {arch(gcn)})
int architecture(void)
{
    return 0;
}

#pragma omp declare target(nvptx, gcn, architecture)

int main(void)
{
    static const char *const names[] = {"host", "nvptx", "gcn"};
    for (int device = 0; device <= omp_get_num_devices(); device++) {
        int found = 0, number = -1;
#pragma omp target device(device) map(from: found, number)
        {
            found = architecture();
            number = omp_get_device_num();
        }
        printf("%d %s\n", number, names[found]);
    }
}
