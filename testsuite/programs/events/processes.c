/* Does to its descriptors and processes what daemons and job drivers do.

   usage: processes close FILE   closes every descriptor, and writes a result to FILE
          processes fork         launches 1 kernel, and has two children that launch 2 and 3  */
#define _GNU_SOURCE
#include "check.h"
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void launch(int count)
{
    while (count--)
        check_offloading();
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], "close")) {
        launch(1);
        for (int descriptor = 3; descriptor < 64; descriptor++)
            close(descriptor);
        /* Whatever number the report had, it is now this file's.  */
        FILE *file = fopen(argv[2], "w");
        for (int descriptor = 4; descriptor < 32; descriptor++)
            dup2(fileno(file), descriptor);
        launch(1);
        fputs("result", file);
        return fflush(file);
    }
    CHECK(argc == 2 && !strcmp(argv[1], "fork"));
    for (int count = 2, status; count <= 3; count++) {
        if (fork() == 0) {
            launch(count);
            /* As Python's multiprocessing ends its workers.  */
            (count == 2 ? exit : _exit)(EXIT_SUCCESS);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    launch(1);
}
