/* Whether data can be put on a device under shared memory: by omp_target_alloc, and by an explicit
   map when GOMPX_USM_MAPS=copy.  */
#pragma omp requires unified_shared_memory
#include "probe.h"
#include <unistd.h>

static int allocation_is_placed(int device)
{
    int values[4] = {1, 2, 3, 4}, *source = values, other = (device + 1) % omp_get_num_devices();
    int *block = omp_target_alloc(sizeof values, device), *second = omp_target_alloc(sizeof values, other);
#pragma omp target data device(device) use_device_ptr(source)
    CHECK(omp_target_memcpy(block, source, sizeof values, 0, 0, device, device) == 0);
    CHECK(block[2] == 3);
    check_reached(block, 4, device);
    CHECK(omp_target_memcpy(second, block, sizeof values, 0, 0, other, device) == 0);
    CHECK(omp_target_memcpy(values, second, sizeof values, 0, 0, omp_get_initial_device(), other) == 0);
    CHECK(values[2] == 3 && values[3] == 3);
    int placed = OPTIONAL(gompx_get_memory_kind) && OPTIONAL(gompx_get_memory_kind)(block) == GOMPX_MEMORY_MANAGED;
    omp_target_free(block, device);
    omp_target_free(second, other);
    return placed;
}

static int map_is_copied(int device)
{
    int mapped[4] = {1}, implicit[4] = {2}, *unmapped = calloc(1, sizeof(int)), *inside = mapped + 1;
    struct {
        int *values;
    } holder = {calloc(4, sizeof(int))};
    uintptr_t seen[2];
#pragma omp target data device(device) map(tofrom: mapped)
#pragma omp target device(device) map(tofrom: holder.values[0:4])
    {
        holder.values[3] = *inside = *unmapped = mapped[0] + implicit[0];
        seen[0] = (uintptr_t)mapped;
        seen[1] = (uintptr_t)implicit;
    }
    CHECK(mapped[1] == 3 && *unmapped == 3 && holder.values[3] == 3 && seen[1] == (uintptr_t)implicit);
    return seen[0] != (uintptr_t)mapped;
}

/* Whatever leads into a copy must find it, or the copy's return would undo the write.  */
static void check_ways_to_a_copy(int device)
{
    static int late[4], whole[8];
    int *array = calloc(16, sizeof *array), *inside = array + 8, *start = array;
#pragma omp target data device(device) map(tofrom: start[0:16]) use_device_ptr(start)
#pragma omp target device(device) is_device_ptr(start)
    start[0] = 1;
#pragma omp target device(device) map(tofrom: array[0:16])
    inside[0] = array[1] = 2;
    CHECK(array[0] == 1 && array[8] == 2);

#pragma omp target data device(device) map(tofrom: whole[2:3])
#pragma omp target device(device)
    whole[3] = 3 + device;
    CHECK(whole[3] == 3 + device);

#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp task depend(out: late)
        usleep(20000);
#pragma omp target enter data device(device) map(to: late) nowait depend(inout: late)
#pragma omp target device(device) nowait depend(inout: late)
        late[0] = 4 + device;
#pragma omp target exit data device(device) map(from: late) nowait depend(inout: late)
    }
    CHECK(late[0] == 4 + device);
}

int main(void)
{
    need_a_device();
    int placed = 0;
    for (int device = 0; device < omp_get_num_devices(); device++) {
        placed += allocation_is_placed(device) + map_is_copied(device);
        /* Only the companion makes copies, and GCC's plugin cannot launch from another thread here.  */
        if (OPTIONAL(gompx_trim))
            check_ways_to_a_copy(device);
    }
    answer(placed == 0 ? "on the host" : placed == 2 * omp_get_num_devices() ? "placed" : "partly placed");
}
