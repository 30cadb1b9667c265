// A constructor allocates pinned memory, which lists the devices before the image says what it requires.
// Then a kernel waits for a host thread that is allocating more.
#pragma omp requires unified_shared_memory
#include "memory/probe.h"

static int *flags = static_cast<int *>(omp_calloc(2, sizeof(int), ompx_gnu_pinned_mem_alloc));

int main()
{
    need_a_device();
    int *started = flags, *released = flags + 1;
#pragma omp parallel sections num_threads(2)
    {
#pragma omp section
#pragma omp target is_device_ptr(started, released)
        for (__atomic_store_n(started, 1, __ATOMIC_SEQ_CST); !__atomic_load_n(released, __ATOMIC_SEQ_CST);)
            ;
#pragma omp section
        {
            while (!__atomic_load_n(started, __ATOMIC_SEQ_CST))
                ;
            for (int i = 0; i < 100; i++)
                omp_free(omp_alloc(64 << 10, ompx_gnu_pinned_mem_alloc), omp_null_allocator);
            __atomic_store_n(released, 1, __ATOMIC_SEQ_CST);
        }
    }
    answer_with_mapping();
}
