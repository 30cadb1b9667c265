/* Host memory stays flat over many regions of changing size.

   usage: many_regions COUNT  */
#include "check.h"
#include <malloc.h>
#include <unistd.h>

enum { WARM_UP = 1000, LONGEST = 256 };

static long heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static long resident_bytes(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static void regions(long count)
{
    static int values[LONGEST];
    for (long i = 0; i < count; i++) {
        int length = 1 + i * 37 % LONGEST, before = values[length - 1];
        if (i % 8) {
#pragma omp target thread_limit(1) map(values[0:length])
            values[length - 1]++;
        } else {
#pragma omp target nowait thread_limit(1) map(values[0:length])
            values[length - 1]++;
#pragma omp taskwait
        }
        CHECK(values[length - 1] == before + 1);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    check_offloading();
    regions(WARM_UP);
    long resident = resident_bytes(), heap = heap_bytes();
    regions(atol(argv[1]));
    printf("%ld %ld\n", heap_bytes() - heap, resident_bytes() - resident);
}
