/* Repeats a region that maps one scalar, and prints the time of each.

   usage: small_region COUNT plain|teams  */
#include "check.h"
#include <string.h>

static int region(int teams, int x)
{
    if (teams) {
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
    int count = atoi(argv[1]), teams = strcmp(argv[2], "teams") == 0, x = region(teams, 0);
    double start = omp_get_wtime();
    for (int i = 0; i < count; i++)
        x = region(teams, x);
    printf("%.2f microseconds a region\n", 1e6 * (omp_get_wtime() - start) / count);
    CHECK(x == count + 1);
}
