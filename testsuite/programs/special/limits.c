/* Prints what GCC 17's routines learn from a plugin.  */
#include "check.h"

int main(void)
{
    int devices[] = {0, omp_get_initial_device()}, distances[2];
    check_offloading();
    for (int dimension = 0; dimension < 3; dimension++)
        printf("%d teams, %d threads\n", omp_get_supported_teams_dim(0, dimension),
               omp_get_supported_threads_dim(0, dimension));
    omp_get_device_distances(2, devices, distances);
    printf("distances %d and %d\n", distances[0], distances[1]);
}
