/* After queues have left stacks and blocks behind, the program still gets that memory.

   usage: nearly_full_openacc MIB_TO_ALLOCATE  */
#include "check.h"
#include <openacc.h>

enum { QUEUES = 3, SIZE = 3 << 20 };

static void regions(void)
{
    char *all = calloc(QUEUES, SIZE);
    for (int queue = 0; queue < QUEUES; queue++) {
        char *bytes = all + queue * SIZE;
#pragma acc parallel num_gangs(1) copy(bytes[0:SIZE]) async(queue)
        bytes[0] = 1;
    }
#pragma acc wait
    for (int queue = 0; queue < QUEUES; queue++)
        CHECK(all[queue * SIZE] == 1);
    free(all);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    size_t size = (size_t)atoi(argv[1]) << 20;
    regions();
    void *block = acc_malloc(size);
    CHECK(block);
    acc_free(block);

    regions();
    char *bytes = malloc(size);
#pragma acc enter data create(bytes[0:size])
    CHECK(acc_is_present(bytes, size));
#pragma acc exit data delete(bytes[0:size])
    regions();
}
