/* Has what flags and linkers are likely to disturb: a local array, a device variable and a mapped pointer.
   It is OpenMP or OpenACC, as it is built, and fails unless its region runs on a GPU.  */
#ifdef _OPENACC
#include <openacc.h>
#define IS_ON_HOST acc_on_device(acc_device_host)
#else
#include <omp.h>
#define IS_ON_HOST omp_is_initial_device()
#endif

#pragma GCC diagnostic ignored "-Wunknown-pragmas"

int table[4] = {1, 2, 3, 4};
#pragma omp declare target(table)
#pragma acc declare copyin(table)

int main(int argc, char **argv)
{
    int data[4] = {0, 10, 20, 30}, *pointer = data, result = 0;
#pragma omp target map(from: result) map(to: pointer[:4])
#pragma acc parallel num_gangs(1) copyout(result) copyin(pointer[:4])
    {
        volatile char text[64];
        text[argc] = 7;
        result = IS_ON_HOST ? -1 : text[argc] + table[argc] * pointer[argc];
    }
    return result != 7 + table[argc] * data[argc];
}
