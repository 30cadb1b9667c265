/* Mappings whose every step the log should show.  An argument picks a mistake that libgomp dies of.  */

#include <string.h>

#include "check.h"

enum { N = 100 };

double table[N];
#pragma omp declare target(table)

double x[N], y[N], unmapped[N];

static void mistake(const char *name)
{
#pragma omp target enter data map(to: y[0:N / 2]) /* half */
    if (strcmp(name, "extend") == 0) {
#pragma omp target map(tofrom: y[0:N]) /* extend */
        y[0] = 2;
    } else {
#pragma omp target update from(y[0:N]) /* update-more */
    }
}

int main(int argc, char **argv)
{
    check_offloading();
    if (argc > 1)
        mistake(argv[1]);

    x[0] = 1;
#pragma omp target enter data map(to: x) /* enter */
#pragma omp target data map(from: y) /* data */
    {
#pragma omp target map(tofrom: x, y) /* region */
        y[0] = ++x[0];
#pragma omp target update from(x[0:10]) /* update */
#pragma omp target update to(unmapped) /* update-unmapped */
    }
    CHECK(x[0] == 2 && y[0] == 2);
#pragma omp target exit data map(delete: x) /* exit */
#pragma omp target exit data map(from: x) /* exit-again */

    table[1] = 5;
#pragma omp target update to(table) /* declared */
#pragma omp target map(from: y[0:1]) /* alone */
    y[0] = table[1];
    CHECK(y[0] == 5);

    void *block = omp_target_alloc(sizeof x, 0); /* alloc */
    CHECK(omp_target_memcpy(block, y, 8, 0, 0, 0, omp_get_initial_device()) == 0); /* memcpy */
    CHECK(omp_target_associate_ptr(x, block, sizeof x, 0, 0) == 0); /* associate */
    CHECK(omp_target_disassociate_ptr(x, 0) == 0); /* disassociate */
    omp_target_free(block, 0); /* free */
    return 0;
}
