/* Each device has its own copy of a `declare target' variable.  */
#include "check.h"

int counter = 10;
static double table[3] = {1, 2, 3};
int linked[4];
#pragma omp declare target(counter, table)
#pragma omp declare target link(linked)

int main(void)
{
    check_offloading();
    for (int device = 0; device < omp_get_num_devices(); device++) {
        counter = -1;
#pragma omp target device(device)
        counter += device + 1;
        CHECK(counter == -1);
#pragma omp target update device(device) from(counter)
        CHECK(counter == 11 + device);

        double sum;
        table[0] = table[1] = 20;
#pragma omp target update device(device) to(table[1:1])
#pragma omp target device(device) map(from: sum)
        sum = table[0] + table[1] + table[2];
        CHECK(sum == 24);

        linked[3] = 5;
#pragma omp target device(device) map(tofrom: linked)
        linked[0] = 2 * linked[3] + device;
        CHECK(linked[0] == 10 + device);
    }
}
