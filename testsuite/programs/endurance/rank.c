/* One rank of a job.  It pins memory before it has said which device is its own, runs one region
   more than its rank, and waits for the others, so that all hold their devices at once.

   usage: rank DEVICE RANKS DIRECTORY, with the rank in OMPI_COMM_WORLD_RANK
   DEVICE is a number, or "rank".  */
#include "memory/probe.h"
#include <unistd.h>

static void meet(const char *directory, int rank, int ranks)
{
    char name[4096];
    snprintf(name, sizeof name, "%s/arrived-%d", directory, rank);
    FILE *mark = fopen(name, "w");
    CHECK(mark && fclose(mark) == 0);
    for (int other = 0; other < ranks; other++) {
        snprintf(name, sizeof name, "%s/arrived-%d", directory, other);
        while (access(name, F_OK) != 0)
            usleep(1000);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 4 && getenv("OMPI_COMM_WORLD_RANK"));
    int rank = atoi(getenv("OMPI_COMM_WORLD_RANK")), device = strcmp(argv[1], "rank") ? atoi(argv[1]) : rank;
    omp_allocator_handle_t pinned = strict_allocator(omp_default_mem_space, omp_atv_true);
    int *early = omp_alloc(2 * sizeof *early, pinned);
    CHECK(early);
    check_reached(early, 2, device);

    int *late = omp_alloc(3 << 20, pinned);
    CHECK(late);
    for (int i = 0; i < rank; i++)
        check_reached(late, 1000, device);
    meet(argv[3], rank, atoi(argv[2]));
    omp_free(early, pinned);
    omp_free(late, pinned);
}
