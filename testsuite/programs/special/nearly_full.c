/* After regions have left stacks and blocks in the pool, the program still gets that memory.

   usage: nearly_full MIB_TO_ALLOCATE  */
#include "check.h"

static void region(void)
{
    enum { SIZE = 3 << 20 };
    char *bytes = calloc(SIZE, 1);
#pragma omp target teams map(tofrom: bytes[0:SIZE])
    bytes[omp_get_team_num()] = 1;
    CHECK(bytes[0] == 1);
    free(bytes);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    check_offloading();
    region();
    void *block = omp_target_alloc((size_t)atoi(argv[1]) << 20, 0);
    CHECK(block);
    omp_target_free(block, 0);
    region();
}
