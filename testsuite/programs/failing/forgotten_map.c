/* The structure is mapped, but not the array that it points to.  */
#include "check.h"

int main(void)
{
    struct {
        int *values;
    } list = {calloc(100, sizeof(int))};
#pragma omp target map(to: list)
    list.values[7] = 1;
}
