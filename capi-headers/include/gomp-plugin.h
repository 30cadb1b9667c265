/* The interface between libgomp 12 to 16 and an offload plugin, for LP64.

   This is the union over those releases, as far as gompx implements it.
   docs/libgomp-abi.md gives the rules that go with it.  */

#ifndef GOMPX_GOMP_PLUGIN_H
#define GOMPX_GOMP_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum gomp_plugin_cap {
    GOMP_CAP_SHARED_MEMORY = 1,
    GOMP_CAP_OPENMP = 4,
    GOMP_CAP_OPENACC = 8,
};

enum gomp_device_type {
    GOMP_TYPE_NVPTX = 5,
    GOMP_TYPE_GCN = 8,
};

enum gomp_requirement {
    GOMP_REQUIRES_UNIFIED_ADDRESS = 0x10,
    GOMP_REQUIRES_UNIFIED_SHARED_MEMORY = 0x20,
    GOMP_REQUIRES_REVERSE_OFFLOAD = 0x80,
    GOMP_REQUIRES_TARGET_USED = 0x200,
    GOMP_REQUIRES_SELF_MAPS = 0x400,
};

/* The fields of one word of the `args' of GOMP_OFFLOAD_run.  */
enum gomp_launch_word {
    GOMP_ARG_DEVICE_MASK = 0x7f,
    GOMP_ARG_VALUE_FOLLOWS = 0x80,
    GOMP_ARG_ID_MASK = 0xff00,
    GOMP_ARG_TEAMS = 0x100,
    GOMP_ARG_THREAD_LIMIT = 0x200,
    GOMP_ARG_VALUE_SHIFT = 16,
};

struct gomp_address_pair {
    uintptr_t start, end;
};

struct gomp_nvptx_object {
    const char *text;
    size_t size; /* with the final NUL */
};

struct gomp_nvptx_function {
    const char *name;
    uint16_t dims[3];
};

struct gomp_nvptx_image {
    const struct gomp_nvptx_object *objects;
    uint32_t object_count;
    const char *const *variable_names;
    uint32_t variable_count;
    const struct gomp_nvptx_function *functions;
    uint32_t function_count;
    uint32_t indirect_count; /* padding before GCC 14 */
};

struct gomp_gcn_code {
    size_t size;
    const void *elf;
};

struct gomp_gcn_kernel {
    const char *name;
    int32_t dims[3];
    int32_t sgprs, vgprs;
};

struct gomp_gcn_image {
    const struct gomp_gcn_code *code;
    uint32_t kernel_count;
    const struct gomp_gcn_kernel *kernels;
    /* Before GCC 14: variables, padding.  From 14: indirect functions, variables.  */
    uint32_t counts[2];
};

/* What a gcn kernel finds behind its argument pointer.  GCC 12's read the first 40 bytes.  */
struct gomp_gcn_kernargs {
    uint64_t vars, unused, output, heap, arenas, stacks;
    int32_t arena_bytes_per_team, stack_bytes_per_thread;
};

struct gomp_gcn_output_slot {
    uint32_t written;
    uint8_t text[128];
    uint32_t kind;
    uint64_t value[16];
};

/* A ring through which a gcn kernel prints and exits.  */
struct gomp_gcn_output {
    uint32_t exit_word;
    uint32_t produced;
    struct gomp_gcn_output_slot slots[1024];
    uint32_t consumed;
};

unsigned GOMP_OFFLOAD_version(void);
const char *GOMP_OFFLOAD_get_name(void);
unsigned GOMP_OFFLOAD_get_caps(void);
int GOMP_OFFLOAD_get_type(void);
int GOMP_OFFLOAD_get_num_devices(unsigned requirements /* from libgomp 13 */);
const char *GOMP_OFFLOAD_get_uid(int device);
bool GOMP_OFFLOAD_init_device(int device);
bool GOMP_OFFLOAD_fini_device(int device);
int GOMP_OFFLOAD_load_image(int device, unsigned version, const void *image,
                            struct gomp_address_pair **table,
                            uint64_t **reverse_table /* from libgomp 13 */,
                            const uint64_t *host_indirect /* from libgomp 14 */);
bool GOMP_OFFLOAD_unload_image(int device, unsigned version, const void *image);
void *GOMP_OFFLOAD_alloc(int device, size_t size);
bool GOMP_OFFLOAD_free(int device, void *block);
bool GOMP_OFFLOAD_host2dev(int device, void *to, const void *from, size_t size);
bool GOMP_OFFLOAD_dev2host(int device, void *to, const void *from, size_t size);
bool GOMP_OFFLOAD_dev2dev(int device, void *to, const void *from, size_t size);
bool GOMP_OFFLOAD_memset(int device, void *to, int byte, size_t size);
void *GOMP_OFFLOAD_managed_alloc(int device, size_t size);
bool GOMP_OFFLOAD_managed_free(int device, void *block);
int GOMP_OFFLOAD_is_accessible_ptr(int device, const void *start, size_t size);
bool GOMP_OFFLOAD_page_locked_host_alloc(void **block, size_t size);
bool GOMP_OFFLOAD_page_locked_host_free(void *block);
void GOMP_OFFLOAD_run(int device, void *kernel, void *vars, void **args);

#endif
