/* Prints what two regions have written.  With an argument, a data region encloses them.  */
#include <stdio.h>

int main(int argc, char **argv)
{
    int array[4] = {0};
#pragma omp target data map(tofrom: array) if(argc > 1)
    for (int round = 0; round < 2; round++) {
#pragma omp target
        array[0] = 7;
    }
    printf("%d\n", array[0]);
}
