/* These programs run with a driver call failing, so they tell two kinds of trouble apart.  They are
   right on the host too, where they run if the driver does not start.  */

#ifndef GOMPX_TEST_SWEEP_H
#define GOMPX_TEST_SWEEP_H

#include <stdio.h>
#include <stdlib.h>

#define EXIT_UNLESS(condition, status) \
    do { \
        if (!(condition)) { \
            printf("%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(status); \
        } \
    } while (0)

/* A routine has said that it failed, as it may.  */
#define SUCCEEDS(condition) EXIT_UNLESS(condition, 3)
/* Every routine has said that it succeeded, so this must hold.  */
#define IS_RIGHT(condition) EXIT_UNLESS(condition, 4)

/* Over the limits for staging a copy and for sharing a slab.  */
enum { SMALL = 100, LARGE = (2 << 20) / sizeof(int) + 1 };

static inline int *numbers(int count)
{
    int *values = calloc(count, sizeof *values);
    values[0] = 1;
    values[count - 1] = 2;
    return values;
}

#endif
