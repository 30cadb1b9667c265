/* The interface between libgomp 12 to 17 and an offload plugin, for LP64.

   This is the union over those releases.
   docs/internals/libgomp-abi.md gives the rules that go with it.  */

#ifndef GOMPX_GOMP_PLUGIN_H
#define GOMPX_GOMP_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum gomp_plugin_cap {
    GOMP_CAP_SHARED_MEMORY = 1,
    GOMP_CAP_OPENMP = 4,
    GOMP_CAP_OPENACC = 8,
    /* From libgomp 17.  The first lets a device share under GOMP_RUNTIME_USM=auto.  */
    GOMP_CAP_SHARES_BY_DEFAULT = 0x10,
    GOMP_CAP_UNIFIED_ADDRESS = 0x20,
    GOMP_CAP_REVERSE_OFFLOAD = 0x40,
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

/* The two kinds of map entry that name no mapped data.  */
enum gomp_map_kind {
    GOMP_MAP_FIRSTPRIVATE = 12,
    GOMP_MAP_BY_VALUE = 13,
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

/* Where an nvptx kernel asks for reverse offload.  It sets `function' last, and waits for a zero.  */
struct gomp_nvptx_mailbox {
    uint64_t function, count, addresses, sizes, kinds;
    int32_t device;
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

enum gomp_acc_property {
    GOMP_ACC_MEMORY = 1,
    GOMP_ACC_FREE_MEMORY = 2,
    GOMP_ACC_NAME = 0x10001,
    GOMP_ACC_VENDOR = 0x10002,
    GOMP_ACC_DRIVER = 0x10003,
};

union gomp_acc_value {
    const char *text;
    size_t number;
};

/* OpenACC's profiling interface, as far as a plugin raises its events.  */
enum gomp_acc_event_type {
    GOMP_ACC_EVENT_ALLOC = 8,
    GOMP_ACC_EVENT_FREE = 9,
    GOMP_ACC_EVENT_LAUNCH_START = 18,
    GOMP_ACC_EVENT_LAUNCH_END = 19,
};

enum gomp_acc_api {
    GOMP_ACC_API_CUDA = 1,
    GOMP_ACC_API_OTHER = 4,
};

struct gomp_acc_event {
    uint32_t type, valid_bytes, parent_construct, is_implicit;
    void *tool_data;
    const char *name;
    /* Bytes, host address and device address; or gangs, workers and vector length.  */
    uint64_t values[3];
};

/* The start of libgomp's record of an OpenACC thread.  While a tool listens, the last two point to
   an acc_prof_info and an acc_api_info, whose first members are the event's type and the API.  */
struct gomp_acc_thread {
    void *unused[4];
    uint32_t *event_type;
    uint32_t *api;
};

struct gomp_interop {
    void *stream;
    void *plugin_data;
    int runtime;
    int device;
};

enum gomp_interop_action {
    GOMP_INTEROP_INIT,
    GOMP_INTEROP_USE,
    GOMP_INTEROP_DESTROY,
};

/* These two are numbered by OpenMP.  */
enum gomp_interop_property {
    GOMP_INTEROP_RUNTIME = -1,
    GOMP_INTEROP_RUNTIME_NAME = -2,
    GOMP_INTEROP_VENDOR = -3,
    GOMP_INTEROP_VENDOR_NAME = -4,
    GOMP_INTEROP_DEVICE_NUMBER = -5,
    GOMP_INTEROP_DEVICE = -7,
    GOMP_INTEROP_CONTEXT = -8,
    GOMP_INTEROP_STREAM = -9,
};

enum gomp_interop_status {
    GOMP_INTEROP_NO_VALUE = 1,
    GOMP_INTEROP_SUCCESS = 0,
    GOMP_INTEROP_IS_INTEGER = -3,
    GOMP_INTEROP_IS_POINTER = -4,
    GOMP_INTEROP_IS_STRING = -5,
    GOMP_INTEROP_FAILED = -6,
};

unsigned GOMP_OFFLOAD_version(void);
const char *GOMP_OFFLOAD_get_name(void);
unsigned GOMP_OFFLOAD_get_caps(void);
int GOMP_OFFLOAD_get_type(void);
int GOMP_OFFLOAD_get_num_devices(unsigned requirements /* libgomp 13 to 16 */);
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
int GOMP_OFFLOAD_memcpy2d(int to_device, int from_device, size_t width, size_t rows,
                          void *to, size_t to_x, size_t to_y, size_t to_pitch,
                          const void *from, size_t from_x, size_t from_y, size_t from_pitch);
int GOMP_OFFLOAD_memcpy3d(int to_device, int from_device, size_t width, size_t rows, size_t planes,
                          void *to, size_t to_x, size_t to_y, size_t to_z, size_t to_pitch, size_t to_height,
                          const void *from, size_t from_x, size_t from_y, size_t from_z, size_t from_pitch,
                          size_t from_height);
bool GOMP_OFFLOAD_can_run(void *kernel);
void GOMP_OFFLOAD_run(int device, void *kernel, void *vars, void **args);
void GOMP_OFFLOAD_async_run(int device, void *kernel, void *vars, void **args, void *task);

void GOMP_OFFLOAD_interop(struct gomp_interop *object, int device, unsigned action, bool wants_stream,
                          const char *preferences);
intptr_t GOMP_OFFLOAD_get_interop_int(struct gomp_interop *object, int property, int *status);
void *GOMP_OFFLOAD_get_interop_ptr(struct gomp_interop *object, int property, int *status);
const char *GOMP_OFFLOAD_get_interop_str(struct gomp_interop *object, int property, int *status);
const char *GOMP_OFFLOAD_get_interop_type_desc(struct gomp_interop *object, int property);

/* On libgomp 12, `on_device' is a host array, in which null stands for the slot of `on_host'.
   From 13 it is a device address.  */
void GOMP_OFFLOAD_openacc_exec(void *kernel, size_t count, void **on_host, void **on_device, unsigned *dims,
                               void *mapping);
void GOMP_OFFLOAD_openacc_async_exec(void *kernel, size_t count, void **on_host, void **on_device,
                                     unsigned *dims, void *mapping, void *queue);
void *GOMP_OFFLOAD_openacc_create_thread_data(int device);
void GOMP_OFFLOAD_openacc_destroy_thread_data(void *data);
union gomp_acc_value GOMP_OFFLOAD_openacc_get_property(int device, unsigned property);
void *GOMP_OFFLOAD_openacc_async_construct(int device);
bool GOMP_OFFLOAD_openacc_async_destruct(void *queue);
int GOMP_OFFLOAD_openacc_async_test(void *queue);
bool GOMP_OFFLOAD_openacc_async_synchronize(void *queue);
bool GOMP_OFFLOAD_openacc_async_serialize(void *first, void *second);
void GOMP_OFFLOAD_openacc_async_queue_callback(void *queue, void (*callback)(void *), void *data);
bool GOMP_OFFLOAD_openacc_async_host2dev(int device, void *to, const void *from, size_t size, void *queue);
bool GOMP_OFFLOAD_openacc_async_dev2host(int device, void *to, const void *from, size_t size, void *queue);
bool GOMP_OFFLOAD_openacc_async_dev2dev(int device, void *to, const void *from, size_t size, void *queue);
void *GOMP_OFFLOAD_openacc_cuda_get_current_device(void);
void *GOMP_OFFLOAD_openacc_cuda_get_current_context(void);
void *GOMP_OFFLOAD_openacc_cuda_get_stream(void *queue);
int GOMP_OFFLOAD_openacc_cuda_set_stream(void *queue, void *stream);

/* From libgomp 17.  */
unsigned GOMP_OFFLOAD_get_dev_caps(int device);
int GOMP_OFFLOAD_get_numa_node(int device);
int GOMP_OFFLOAD_supported_teams_dim(int device, int dimension);
int GOMP_OFFLOAD_supported_threads_dim(int device, int dimension);
bool GOMP_OFFLOAD_memspace_validate(uintptr_t space, unsigned access);

/* A session belongs to one launch.  libgomp provides its storage, and the plugin its contents.  */
size_t GOMP_OFFLOAD_session_size(void);
void GOMP_OFFLOAD_session_start(void *session, int device);
void GOMP_OFFLOAD_session_set_target_var_table(void *session, void *vars);
void *GOMP_OFFLOAD_session_allocate_target_var_table(void *session, size_t size);

/* With sessions, the four launches keep their names above, but have these types.  */
void gomp_session_run(void *session, void *kernel, void **args);
void gomp_session_async_run(void *session, void *kernel, void **args, void *task);
void gomp_session_openacc_exec(void *session, void *kernel, size_t count, void **on_host, unsigned *dims,
                               void *mapping);
void gomp_session_openacc_async_exec(void *session, void *kernel, size_t count, void **on_host,
                                     unsigned *dims, void *mapping, void *queue);

#endif
