/* Device code calls abort.  */
#include "check.h"

int main(void)
{
#pragma omp target
    if (!omp_is_initial_device()) {
        printf("last words\n");
        abort();
    }
}
