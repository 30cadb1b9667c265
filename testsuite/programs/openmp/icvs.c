/* A device knows its number, obeys launch clauses, and keeps the ICVs that a region sets.  */
#include "check.h"

static void check_clauses(int device)
{
    int number = -1, teams = 0, threads = 0, runs = 0;
#pragma omp target device(device) map(from: number) map(tofrom: runs)
    {
        number = omp_get_device_num();
#pragma omp atomic
        runs++;
    }
    CHECK(number == device && runs == 1);

#pragma omp target teams device(device) num_teams(3) thread_limit(2) reduction(+: teams, threads)
    {
        teams++;
#pragma omp parallel reduction(+: threads)
        threads++;
    }
    CHECK(teams == 3 && threads == 6);
}

static void check_persistence(int device)
{
#if __GNUC__ >= 13
    int teams = 0, limit = 0;
#pragma omp target device(device)
    {
        omp_set_num_teams(2);
        omp_set_teams_thread_limit(3);
    }
#pragma omp target teams device(device) reduction(+: teams)
    teams++;
#pragma omp target device(device) map(from: limit)
    limit = omp_get_teams_thread_limit();
    CHECK(teams == 2 && limit == 3);
#endif
}

int main(void)
{
    check_offloading();
    for (int device = 0; device < omp_get_num_devices(); device++) {
        check_clauses(device);
        check_persistence(device);
    }
}
