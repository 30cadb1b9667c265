/* Prints the order in which a region's threads reach an atomic counter.  */
#include "check.h"

int main(void)
{
    int order[16], arrived = 0;
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(4) map(tofrom: arrived) map(from: order)
    for (int i = 0; i < 16; i++) {
#pragma omp atomic capture
        order[i] = arrived++;
    }
    for (int i = 0; i < 16; i++)
        printf("%d%c", order[i], i == 15 ? '\n' : ' ');
}
