/* Opens an offloading library beside its own image, closes it, and does so again.

   usage: library_user LIBRARY  */
#include "check.h"
#include <dlfcn.h>

static void check_own_image(int device)
{
    int number = -1;
#pragma omp target device(device) map(from: number)
    number = omp_get_device_num();
    CHECK(number == device);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    check_offloading();
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        CHECK(library);
        int (*region)(int) = dlsym(library, "library_region");
        for (int device = 0; device < omp_get_num_devices(); device++) {
            CHECK(region(device) == 100 * device + 1);
            check_own_image(device);
            CHECK(region(device) == 100 * device + 2);
        }
        CHECK(dlclose(library) == 0);
        check_own_image(0);
    }
}
