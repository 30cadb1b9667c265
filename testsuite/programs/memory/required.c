/* Every device that is listed follows pointers that were never mapped.  */
#ifdef SELF_MAPS
#pragma omp requires self_maps
#else
#pragma omp requires unified_shared_memory
#endif
#include "probe.h"

struct node {
    struct node *next;
    int value;
};

int main(void)
{
    need_a_device();
    struct node *list = NULL;
    for (int i = 1; i <= 100; i++) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){list, i};
        list = node;
    }
    for (int device = 0; device < omp_get_num_devices(); device++) {
        int sum = 0;
#pragma omp target device(device) map(tofrom: sum)
        for (struct node *node = list; node && !omp_is_initial_device(); node = node->next)
            sum += node->value++;
        CHECK(sum == 5050 + 100 * device);
    }
    printf("%d device%s\n", omp_get_num_devices(), omp_get_num_devices() == 1 ? "" : "s");
}
