/* Stands in for libgomp, and shows each construct's items to the test.  No region is run.  */

#include <pthread.h>
#include <stddef.h>

#define ITEMS size_t count, void **addresses, size_t *sizes, unsigned short *kinds
#define SHOW(region) { observe(__builtin_return_address(0), region, count, addresses, sizes, kinds); }

void (*observe)(void *return_address, void *region, ITEMS);

void GOMP_target_ext(int device, void *region, ITEMS) SHOW(region)
void GOMP_target_data_ext(int device, ITEMS) SHOW(NULL)
void GOMP_target_update_ext(int device, ITEMS) SHOW(NULL)
void GOMP_target_enter_exit_data(int device, ITEMS) SHOW(NULL)
void GOACC_parallel_keyed(int device, void *region, ITEMS) SHOW(region)
void GOACC_data_start(int device, ITEMS) SHOW(NULL)
void GOACC_enter_data(int device, ITEMS) SHOW(NULL)
void GOACC_update(int device, ITEMS) SHOW(NULL)
void GOMP_target_end_data(void) {}
void GOACC_data_end(void) {}

void acc_copyin(void *address, size_t size)
{
    observe(__builtin_return_address(0), NULL, 1, &address, &size, (unsigned short[]){1});
}

/* On another thread, whose stack does not lead to the function around the region.  */
void GOMP_parallel(void *(*region)(void *), void *data)
{
    pthread_t thread;
    pthread_create(&thread, NULL, region, data);
    pthread_join(thread, NULL);
}
