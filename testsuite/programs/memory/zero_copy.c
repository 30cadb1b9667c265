/* Maps 8 MiB both ways, and a `link' variable, in a program that knows nothing of shared memory.  */
#ifdef SELF_MAPS
#pragma omp requires self_maps
#endif
#include "probe.h"

enum { N = 1 << 21 };

int linked[4] = {1, 2, 3, 4};
#pragma omp declare target link(linked)

static int read_linked(int index)
{
    return linked[index];
}

int main(void)
{
    need_a_device();
    int *values = calloc(N, sizeof *values);
    for (int device = 0; device < omp_get_num_devices(); device++) {
        values[0] = linked[2] = 10 + device;
#pragma omp target device(device) map(tofrom: values[0:N]) map(to: linked)
        values[N - 1] = values[0] + read_linked(2);
#ifdef ASKS_IF_PRESENT
#pragma omp target data device(device) map(to: values[0:1])
        CHECK(omp_target_is_present(values, device));
#endif
        CHECK(values[N - 1] == 20 + 2 * device);
    }
    answer_with_mapping();
}
