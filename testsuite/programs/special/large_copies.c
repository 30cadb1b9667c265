/* Sends an array of an odd size and address to the device and back, COUNT times.

   usage: large_copies COUNT pageable|pinned  */
#include "check.h"
#include <string.h>

enum { BYTES = 300001, GUARD = 4099 };

static unsigned char pattern(size_t i, int round)
{
    return (i + round) % 251;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    check_offloading();
    omp_alloctrait_t traits[] = {{omp_atk_pinned, !strcmp(argv[2], "pinned") ? omp_atv_true : omp_atv_false}};
    unsigned char *block = omp_alloc(BYTES + 2 * GUARD, omp_init_allocator(omp_default_mem_space, 1, traits));
    CHECK(block);
    memset(block, 255, BYTES + 2 * GUARD);
    unsigned char *bytes = block + GUARD;

#pragma omp target enter data map(alloc: bytes[:BYTES])
    for (int round = 0; round < atoi(argv[1]); round++) {
        for (size_t i = 0; i < BYTES; i++)
            bytes[i] = pattern(i, round);
#pragma omp target update to(bytes[:BYTES])
        memset(bytes, 255, BYTES);
        /* A piece in the wrong place could come back to the right one.  */
#pragma omp target
        for (size_t i = 0; i < BYTES; i += 4000)
            bytes[i] = bytes[i] == pattern(i, round) ? 254 : 255;
#pragma omp target update from(bytes[:BYTES])
        for (size_t i = 0; i < BYTES; i++)
            CHECK(bytes[i] == (i % 4000 ? pattern(i, round) : 254));
    }
    for (size_t i = 0; i < GUARD; i++)
        CHECK(block[i] == 255 && bytes[BYTES + i] == 255);
}
