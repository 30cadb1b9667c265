/* Forks and exits at awkward times.

   usage: lifetime CASE  */
#include "memory/probe.h"
#include <sys/wait.h>
#include <unistd.h>

static void await_child(int expected)
{
    int status;
    CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == expected);
}

static void deferred_region(void)
{
    static int on_host;
    on_host = 1;
#pragma omp target nowait map(from: on_host)
    on_host = omp_is_initial_device();
#pragma omp taskwait
    CHECK(!on_host);
}

/* Returns once the kernel runs.  It ends when the host clears the flag.  */
static volatile int *start_a_waiting_kernel(void)
{
    volatile int *flag = omp_calloc(1, sizeof *flag, strict_allocator(omp_default_mem_space, omp_atv_true));
    CHECK(flag);
#pragma omp target nowait is_device_ptr(flag)
    for (*flag = 1; *flag;)
        ;
    while (!*flag)
        usleep(1000);
    return flag;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (!strcmp(argv[1], "fork-first")) {
        int is_child = fork() == 0;
        deferred_region();
        if (!is_child)
            await_child(EXIT_SUCCESS);
        return EXIT_SUCCESS;
    }
    deferred_region();
    /* A second thread, because libgomp starts a deferred region only when one is idle.  */
#pragma omp parallel num_threads(2)
#pragma omp masked
    {
        volatile int *flag = start_a_waiting_kernel();
        if (!strcmp(argv[1], "exit-during-nowait"))
            exit(7);
        CHECK(!strcmp(argv[1], "fork-during-nowait"));
        if (fork() == 0)
            exit(7);
        await_child(7);
        *flag = 0;
    }
    deferred_region();
}
