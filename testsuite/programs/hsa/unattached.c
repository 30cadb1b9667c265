/* A mistake that works with GCC's plugin on AMD's runtime: the kernel follows a host pointer to data
   that was copied, but never attached.  The argument is the number of elements.  */

#include <sys/mman.h>

#include "check.h"

struct vector {
    int *data;
};

static int *map_at(void *address, int count)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0);
    int *data = mmap(address, count * sizeof *data, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(data != MAP_FAILED);
    return data;
}

static void copy_and_follow(int *data, int count)
{
    int last = 0;
    data[count - 1] = 42;
    struct vector vector = {data};
#pragma omp target enter data map(to: data[:count])
#pragma omp target map(to: vector) map(from: last)
    last = vector.data[count - 1];
    CHECK(last == 42);
#pragma omp target exit data map(delete: data[:count])
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    int count = atoi(argv[1]), *data = map_at(NULL, count), *other = map_at(NULL, 1);
    copy_and_follow(data, count);
    if (count * sizeof *data > 4096) {
        /* A new mapping at the same address is out of reach. The software GPU learns that at the next lock.  */
        CHECK(munmap(data, count * sizeof *data) == 0);
        copy_and_follow(other, 1);
        copy_and_follow(map_at(data, count), count);
    }
}
