/* A nowait kernel runs until the host lets it end, so it must overlap host work, copies and allocations.

   usage: overlap static|heap|stack [open]
   With "open" nobody holds the kernel up, and the program says whether it had ended on return.  */
#include "check.h"
#include <string.h>

int main(int argc, char **argv)
{
    static int in_static[2];
    int on_stack[2] = {0}, *on_heap = calloc(2, sizeof *on_heap);
    int *results = !strcmp(argv[1], "static") ? in_static : !strcmp(argv[1], "heap") ? on_heap : on_stack;
    int host = omp_get_initial_device(), device = omp_get_default_device();
    int *gate = omp_target_alloc(sizeof *gate, device), value = argc > 2;
    CHECK(!omp_target_memcpy(gate, &value, sizeof value, 0, 0, device, host));

    for (int i = 0; i < 2; i++) {
#pragma omp target is_device_ptr(gate) map(from: results[i:1]) nowait
        {
            while (!__atomic_load_n(gate, __ATOMIC_SEQ_CST))
                ;
            results[i] = omp_is_initial_device() ? -1 : 5 + i;
        }
    }
    printf("%s\n", results[0] ? "ended" : "running");

    /* Reusing the freed block would mean a wait for the whole device.  */
    for (int i = 0; i < 2; i++)
        omp_target_free(omp_target_alloc(4 << 20, device), device);

    value = 1;
    CHECK(!omp_target_memcpy(gate, &value, sizeof value, 0, 0, device, host));
#pragma omp taskwait
    CHECK(results[0] == 5 && results[1] == 6);
    omp_target_free(gate, device);
}
