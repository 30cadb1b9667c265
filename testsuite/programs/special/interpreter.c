/* Opens a library as Python does: privately, from a program that does not use OpenMP itself.

   usage: interpreter [DEPENDENCY...] LIBRARY  */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *library = NULL;
    for (int i = 1; i < argc; i++)
        library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (!library || dlsym(NULL, "GOMP_parallel")) {
        fputs("the library did not open, or libgomp is global\n", stderr);
        return 1;
    }
    int (*region)(int) = dlsym(library, "library_region");
    return region(0) != 1;
}
