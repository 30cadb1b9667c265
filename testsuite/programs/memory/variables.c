/* All that zero-copy could break.  With REQUIRED, the program asks for it.  */
#ifdef REQUIRED
#pragma omp requires unified_shared_memory
#endif
#include "probe.h"

/* GCC 17 makes each variable a "link" one under the requirement.  Its snapshot then miscompiles, or cannot
   compile, a region that maps a section of one.  */
#if __GNUC__ >= 17 && defined REQUIRED
#define AVOID_SECTIONS
#endif

struct list {
    int *values, count;
};

int scale = 1, table[4], *cursor, *alias, linked[2];
#pragma omp declare target(scale, table, cursor, alias)
#pragma omp declare target link(linked)

static int scaled(int value)
{
    return scale * value + linked[1];
}

static int at_cursor(int index)
{
    return cursor[index];
}

static void variables(int device)
{
    int result = 0;
    scale = 3;
    linked[1] = 100;
#pragma omp target update device(device) to(scale)
#pragma omp target device(device) map(from: result) map(to: linked)
    result = scaled(2);
    CHECK(result == 106);

    scale = 5;
#pragma omp target device(device) map(always, tofrom: scale) map(tofrom: linked)
    linked[0] = scale = scaled(2);
    CHECK(scale == 110 && linked[0] == 110);

#ifdef AVOID_SECTIONS
#pragma omp target device(device) nowait depend(out: table)
#else
#pragma omp target device(device) map(table[1:2]) nowait depend(out: table)
#endif
    table[2] = 7 + device;
#pragma omp target update device(device) from(table[2:1]) depend(in: table)
    CHECK(table[2] == 7 + device);
}

static void pointers(int device)
{
    int values[8] = {0, 1, 2, 3, 4, 5, 6, 7}, result = 0;
    cursor = values;
#pragma omp target enter data device(device) map(to: cursor[2:4])
#pragma omp target device(device) map(from: result)
    result = at_cursor(3);
#pragma omp target exit data device(device) map(release: cursor[2:4])
    CHECK(result == 3 && cursor == values);

    struct list list = {values, 8};
#pragma omp target data device(device) map(to: list) map(tofrom: list.values[0:8])
    {
#pragma omp target device(device)
        list.values[list.count - 1] = 70;
#pragma omp target update device(device) from(list.values[7:1])
        CHECK(values[7] == 70);

        int *on_device = values, host = omp_get_initial_device();
#pragma omp target data device(device) use_device_ptr(on_device)
        CHECK(omp_target_memcpy(on_device, &result, sizeof result, 0, 0, device, host) == 0);
    }
    CHECK(values[0] == 3 && list.values == values);
}

/* GCC lists the attaches last, after the data and the private scalars.  */
static void several_pointers(int device)
{
    int values[2] = {0}, number = 8;
    cursor = values;
    alias = table;
#ifdef AVOID_SECTIONS
#pragma omp target data device(device) map(tofrom: cursor[0:2], alias[0:4])
#pragma omp target device(device) firstprivate(number)
#else
#pragma omp target device(device) map(tofrom: cursor[0:2], alias[0:4]) firstprivate(number)
#endif
    alias[0] = cursor[0] = number;
#pragma omp target update device(device) from(table)
    CHECK(values[0] == 8 && table[0] == 8);

    struct list list = {table, 4};
#pragma omp target device(device) map(to: list) map(tofrom: list.values[0:4])
    list.values[1] = 9;
#pragma omp target update device(device) from(table)
    CHECK(table[1] == 9);
}

static void association(int device)
{
    int values[2] = {1, 2}, *block = omp_target_alloc(sizeof values, device);
    CHECK(omp_target_associate_ptr(values, block, sizeof values, 0, device) == 0);
#pragma omp target update device(device) to(values)
#pragma omp target device(device) is_device_ptr(block)
    block[1] += block[0];
#pragma omp target update device(device) from(values)
    CHECK(values[1] == 3 && omp_target_disassociate_ptr(values, device) == 0);
    omp_target_free(block, device);
}

int main(void)
{
    need_a_device();
    for (int device = 0; device < omp_get_num_devices(); device++) {
        variables(device);
        pointers(device);
        several_pointers(device);
        association(device);
    }
    answer_with_mapping();
}
