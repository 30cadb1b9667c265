/* Forks while another thread allocates.  Each child allocates too, and frees its parent's blocks.

   usage: forks before|after
   That is, before or after the first region.  A child that is forked before it can offload.  */
#include "memory/probe.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static omp_allocator_handle_t pinned;
static volatile int is_over;

static void allocate(void)
{
    void *blocks[] = {omp_alloc(64, omp_default_mem_alloc), omp_alloc(64, pinned)};
    for (int i = 0; i < 2; i++) {
        CHECK(blocks[i]);
        omp_free(blocks[i], omp_null_allocator);
    }
}

static void *churn(void *unused)
{
    while (!is_over)
        allocate();
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    int is_before = !strcmp(argv[1], "before"), status;
    pinned = strict_allocator(omp_default_mem_space, omp_atv_true);
    void *inherited = omp_alloc(64, pinned);
    if (!is_before)
        check_offloading();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
    for (int i = 0; i < 30; i++) {
        if (fork() == 0) {
            alarm(60);
            allocate();
            omp_free(inherited, pinned);
            if (is_before && i == 0)
                check_offloading();
            _exit(EXIT_SUCCESS);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    is_over = 1;
    pthread_join(thread, NULL);
    check_offloading();
}
