/* Succeeds if the default device has managed memory. */
#include <omp.h>

int main(void)
{
    omp_alloctrait_t or_nothing = {omp_atk_fallback, omp_atv_null_fb};
    return !omp_alloc(1, omp_init_allocator(ompx_gnu_managed_mem_space, 1, &or_nothing));
}
