/* Repeats a region that maps one scalar, and prints the time of each.

   usage: small_region COUNT plain|teams|depend|nowait  */
#include "check.h"
#include <string.h>

enum mode { PLAIN, TEAMS, DEPEND, NOWAIT, MODES };
static const char *const names[MODES] = {"plain", "teams", "depend", "nowait"};

static int region(enum mode mode, int x)
{
    if (mode == NOWAIT) {
        /* A region that maps a variable on the stack is not deferred.  */
        static int lasting;
        lasting = x;
#pragma omp target map(tofrom: lasting) depend(inout: lasting) nowait
        lasting++;
#pragma omp taskwait
        x = lasting;
    } else if (mode == DEPEND) {
#pragma omp target map(tofrom: x) depend(inout: x)
        x++;
    } else if (mode == TEAMS) {
#pragma omp target teams map(tofrom: x)
        if (omp_get_team_num() == 0)
            x++;
    } else {
#pragma omp target map(tofrom: x)
        x++;
    }
    return x;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    check_offloading();
    enum mode mode = PLAIN;
    while (strcmp(argv[2], names[mode]) != 0)
        CHECK(++mode < MODES);
    int count = atoi(argv[1]), x = region(mode, 0);
    double start = omp_get_wtime();
    for (int i = 0; i < count; i++)
        x = region(mode, x);
    printf("%.2f microseconds a region\n", 1e6 * (omp_get_wtime() - start) / count);
    CHECK(x == count + 1);
}
