/* Opens libraries as Python does, and calls their functions.

   usage: host STEP...
   A step is a library's path, which is opened privately; "close", for the last of those; or the name of
   a function in it, whose result is printed.  "release" has no result.  */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    void *library = NULL;
    for (int i = 1; i < argc; i++) {
        if (strchr(argv[i], '/')) {
            if (!(library = dlopen(argv[i], RTLD_LAZY | RTLD_LOCAL)))
                printf("%s\n", dlerror());
        } else if (!strcmp(argv[i], "close")) {
            dlclose(library);
        } else if (!strcmp(argv[i], "release")) {
            ((void (*)(void))dlsym(library, argv[i]))();
        } else {
            printf("%s %d\n", argv[i], ((int (*)(void))dlsym(library, argv[i]))());
        }
    }
}
