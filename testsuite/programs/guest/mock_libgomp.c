/* Looks like a libgomp that is too old for gompx, or with -DFUTURE like one whose interface is too new.  */
#include <dlfcn.h>
#include <stddef.h>

enum { INTERFACE = 99 };

void GOMP_offload_register_ver(void) {}
void GOMP_target_ext(void) {}

#ifdef FUTURE
void GOMP_barrier_ext(void) {}
#endif

int accepts_the_plugin(void)
{
    void *plugin = dlopen("libgomp-plugin-nvptx.so.1", RTLD_LAZY);
    int is_accepted = ((unsigned (*)(void))dlsym(plugin, "GOMP_OFFLOAD_version"))() == INTERFACE;
    dlclose(plugin);
    return is_accepted;
}
