/* One misuse of device memory, or one early end.

   usage: misuse CASE  */
#include "check.h"
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void leave(int signal)
{
    exit(3);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    check_offloading();
    int host = omp_get_initial_device();
    char bytes[200] = "", *block = omp_target_alloc(100, 0), *neighbour = omp_target_alloc(100, 0);
    CHECK(block && neighbour);

    if (!strcmp(argv[1], "overrun")) {
        CHECK(omp_target_memcpy(block, bytes, 100, 1, 0, 0, host) != 0);
        CHECK(omp_target_memcpy(bytes, block, 101, 0, 0, host, 0) != 0);
        CHECK(omp_target_memcpy(block, neighbour, 100, 0, 1, 0, 0) != 0);
    } else if (!strcmp(argv[1], "stale")) {
        omp_target_free(block, 0);
        CHECK(omp_target_memcpy(block, bytes, 1, 0, 0, 0, host) != 0);
    } else if (!strcmp(argv[1], "host-as-device")) {
        CHECK(omp_target_memcpy(bytes + 100, bytes, 1, 0, 0, 0, host) != 0);
    } else if (!strcmp(argv[1], "bad-host")) {
        CHECK(omp_target_memcpy(block, NULL, 1, 0, 0, 0, host) != 0);
    } else if (!strcmp(argv[1], "unmapped-host")) {
        char *large = omp_target_alloc(1 << 20, 0);
        CHECK(omp_target_memcpy((void *)4096, large, 1 << 20, 0, 0, host, 0) != 0);
    } else if (!strcmp(argv[1], "too-large")) {
        CHECK(omp_target_alloc(1UL << 46, 0) == NULL);
    } else if (!strcmp(argv[1], "double-free")) {
        omp_target_free(block, 0);
        omp_target_free(block, 0);
    } else if (!strcmp(argv[1], "device-exit")) {
        /* GCC's other threads would find the team's master gone, and abort.  */
#pragma omp target thread_limit(1)
        exit(42);
    } else if (!strcmp(argv[1], "exit-in-handler")) {
        signal(SIGALRM, leave);
        alarm(1);
#pragma omp target
        for (volatile int forever = 1; forever;)
            ;
    } else if (!strcmp(argv[1], "fork")) {
        for (int offloads = 0; offloads < 2; offloads++) {
            int status;
            if (fork() == 0) {
                if (offloads)
                    check_offloading();
                exit(EXIT_SUCCESS);
            }
            CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == offloads);
        }
    } else {
        CHECK(!"a known case");
    }
    check_offloading();
}
