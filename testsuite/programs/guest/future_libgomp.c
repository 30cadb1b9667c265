/* Loads a plugin as a libgomp would whose interface is newer than any that gompx knows.  */
#include <dlfcn.h>
#include <stddef.h>

enum { INTERFACE = 99 };

/* The symbols by which gompx knows the newest release.  */
void GOMP_offload_register_ver(void) {}
void GOMP_barrier_ext(void) {}

int accepts_the_plugin(void)
{
    void *plugin = dlopen("libgomp-plugin-nvptx.so.1", RTLD_LAZY);
    int is_accepted = ((unsigned (*)(void))dlsym(plugin, "GOMP_OFFLOAD_version"))() == INTERFACE;
    dlclose(plugin);
    return is_accepted;
}
