/* Writes to one element of an array of 100, which has a neighbour.

   usage: openacc_overrun INDEX  */
#include "check.h"

enum { N = 100 };

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    int index = atoi(argv[1]), *first = calloc(N, sizeof(int)), *second = calloc(N, sizeof(int));
    second[0] = 5;
#pragma acc data copy(first[0:N], second[0:N])
#pragma acc parallel num_gangs(1) num_workers(1) present(first[0:N], second[0:N])
    first[index] = second[0]++; /* past-section */
    CHECK(first[index] == 5 && second[0] == 6);
}
