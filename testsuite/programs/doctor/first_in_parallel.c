/* The program's first use of a device is inside `parallel'.

     first_in_parallel region|data|query  */
#include "check.h"
#include <string.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
#pragma omp parallel num_threads(2)
    {
        int on_host = 1;
        if (!strcmp(argv[1], "query")) {
            CHECK(omp_get_default_device() == 0);
        } else if (!strcmp(argv[1], "data")) {
#pragma omp target enter data map(to: argc)
        }
#pragma omp target map(from: on_host)
        on_host = omp_is_initial_device();
        CHECK(!on_host);
    }
}
