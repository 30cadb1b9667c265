/* Asks an HSA runtime, real or simulated, the same questions, so that their answers can be compared.

   usage: probe attributes    what the system and each GPU say about themselves
          probe misuse        the status that each kind of misuse gets

   Each misuse runs in a process of its own, since a real runtime may crash or hang on it.
   Build with: cc probe.c -ldl  */

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Handles are structures of one integer, which are passed as the integer is.  */
typedef uint64_t handle;
typedef unsigned status;
typedef status visitor(handle, void *);

struct queue {
    uint32_t type, features;
    uint32_t (*ring)[16];
    handle doorbell;
};
typedef void queue_callback(status, struct queue *, void *);

#define FUNCTIONS(X) \
    X(status, hsa_init, void) \
    X(status, hsa_shut_down, void) \
    X(status, hsa_status_string, status, const char **) \
    X(status, hsa_system_get_info, int, void *) \
    X(status, hsa_iterate_agents, visitor *, void *) \
    X(status, hsa_agent_get_info, handle, int, void *) \
    X(status, hsa_agent_iterate_isas, handle, visitor *, void *) \
    X(status, hsa_isa_get_info_alt, handle, int, void *) \
    X(status, hsa_agent_iterate_regions, handle, visitor *, void *) \
    X(status, hsa_region_get_info, handle, int, void *) \
    X(status, hsa_memory_allocate, handle, size_t, void **) \
    X(status, hsa_memory_free, void *) \
    X(status, hsa_memory_copy, void *, const void *, size_t) \
    X(status, hsa_amd_memory_fill, void *, uint32_t, size_t) \
    X(status, hsa_amd_memory_lock, void *, size_t, handle *, int, void **) \
    X(status, hsa_amd_memory_unlock, void *) \
    X(status, hsa_amd_agents_allow_access, uint32_t, handle *, uint32_t *, void *) \
    X(status, hsa_amd_memory_async_copy, void *, handle, void *, handle, size_t, uint32_t, handle *, handle) \
    X(status, hsa_signal_create, int64_t, uint32_t, handle *, handle *) \
    X(status, hsa_signal_destroy, handle) \
    X(void, hsa_signal_store_screlease, handle, int64_t) \
    X(int64_t, hsa_signal_wait_scacquire, handle, int, int64_t, uint64_t, int) \
    X(status, hsa_queue_create, handle, uint32_t, uint32_t, queue_callback *, void *, uint32_t, uint32_t, \
      struct queue **) \
    X(status, hsa_queue_destroy, struct queue *) \
    X(uint64_t, hsa_queue_add_write_index_screlease, struct queue *, uint64_t) \
    X(status, hsa_code_object_reader_create_from_memory, const void *, size_t, handle *) \
    X(status, hsa_executable_create_alt, int, int, const char *, handle *) \
    X(status, hsa_executable_load_agent_code_object, handle, handle, handle, const char *, handle *) \
    X(status, hsa_executable_freeze, handle, const char *) \
    X(status, hsa_executable_get_symbol_by_name, handle, const char *, handle *, handle *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

enum { SUCCESS, BREAK };
enum { AGENT_DEVICE = 17, DEVICE_CPU = 0, DEVICE_GPU = 1 };
enum { ISA_NAME = 1 };
enum { REGION_SEGMENT = 0, REGION_FLAGS = 1, REGION_SIZE = 2, SEGMENT_GLOBAL = 0, COARSE_GRAINED = 4 };
enum { PROFILE_FULL = 1, CONDITION_EQ = 0, QUEUE_MULTI = 0, PAGE = 4096, PATIENCE_SECONDS = 20 };

static void fail(const char *problem, const char *detail)
{
    fprintf(stderr, "probe: %s%s\n", problem, detail);
    exit(2);
}

static void open_runtime(void)
{
    void *library = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
    if (!library)
        fail("", dlerror());
#define RESOLVE(result, name, ...) \
    if (!(*(void **)&name = dlsym(library, #name))) \
        fail("the runtime lacks ", #name);
    FUNCTIONS(RESOLVE)
}

/* Runtimes word their descriptions differently, but start them with the constant's name.  */
static void print_status(status code)
{
    const char *text;
    if (hsa_status_string(code, &text) == SUCCESS)
        printf("%.*s\n", (int)strcspn(text, ":"), text);
    else
        printf("status %#x\n", code);
}

/* Attributes.  */

struct attribute {
    const char *name;
    int code;
    int is_text;
};

static const struct attribute system_attributes[] = {
    {"timestamp_frequency", 3, 0},
    {"svm_supported", 0x201, 0},
    {"svm_accessible_by_default", 0x202, 0},
    {"xnack_enabled", 0x206, 0},
};

static const struct attribute gpu_attributes[] = {
    {"name", 0, 1},
    {"vendor_name", 1, 1},
    {"product_name", 0xa009, 1},
    {"uuid", 0xa011, 1},
    {"profile", 4, 0},
    {"wavefront_size", 6, 0},
    {"workgroup_max_size", 8, 0},
    {"queues_max", 12, 0},
    {"queue_min_size", 13, 0},
    {"queue_max_size", 14, 0},
    {"compute_unit_count", 0xa002, 0},
    {"bdfid", 0xa006, 0},
    {"max_waves_per_cu", 0xa00a, 0},
    {"num_simds_per_cu", 0xa00b, 0},
    {"svm_direct_host_access", 0xa013, 0},
    {"memory_avail", 0xa015, 0},
    {"memory_properties", 0xa114, 0},
};

/* An answer's width is found by seeing how much of the buffer was written.  */
enum { UNWRITTEN = 0xa5, ANSWER_BYTES = 256 };

static void print_answer(const struct attribute *attribute, status code, const unsigned char *answer)
{
    size_t width = ANSWER_BYTES;
    uint64_t number = 0;
    while (width > 0 && answer[width - 1] == UNWRITTEN)
        width--;
    memcpy(&number, answer, width < sizeof number ? width : sizeof number);
    printf("%s: ", attribute->name);
    if (code != SUCCESS)
        print_status(code);
    else if (attribute->is_text)
        printf("%.*s (width %zu)\n", (int)width, answer, width);
    else
        printf("%" PRIu64 " (width %zu)\n", number, width);
}

static status print_isa(handle isa, void *gpu)
{
    char name[ANSWER_BYTES] = "";
    hsa_isa_get_info_alt(isa, ISA_NAME, name);
    printf("gpu%d.isa: %s\n", *(int *)gpu, name);
    return SUCCESS;
}

static status print_region(handle region, void *gpu)
{
    uint32_t segment = 0, flags = 0;
    size_t size = 0;
    hsa_region_get_info(region, REGION_SEGMENT, &segment);
    hsa_region_get_info(region, REGION_FLAGS, &flags);
    hsa_region_get_info(region, REGION_SIZE, &size);
    printf("gpu%d.region: segment %u, flags %#x, %zu bytes\n", *(int *)gpu, segment, flags, size);
    return SUCCESS;
}

static int device_type(handle agent)
{
    int type = -1;
    hsa_agent_get_info(agent, AGENT_DEVICE, &type);
    return type;
}

static status print_gpu(handle agent, void *gpu)
{
    if (device_type(agent) != DEVICE_GPU)
        return SUCCESS;
    for (const struct attribute *each = gpu_attributes; each < gpu_attributes + COUNT(gpu_attributes);
         each++) {
        unsigned char answer[ANSWER_BYTES];
        memset(answer, UNWRITTEN, sizeof answer);
        printf("gpu%d.", *(int *)gpu);
        print_answer(each, hsa_agent_get_info(agent, each->code, answer), answer);
    }
    hsa_agent_iterate_isas(agent, print_isa, gpu);
    hsa_agent_iterate_regions(agent, print_region, gpu);
    ++*(int *)gpu;
    return SUCCESS;
}

static int print_attributes(void)
{
    int gpus = 0;
    open_runtime();
    status started = hsa_init();
    printf("init: ");
    print_status(started);
    if (started != SUCCESS)
        return 1;
    for (size_t i = 0; i < COUNT(system_attributes); i++) {
        unsigned char answer[ANSWER_BYTES];
        memset(answer, UNWRITTEN, sizeof answer);
        printf("system.");
        print_answer(&system_attributes[i], hsa_system_get_info(system_attributes[i].code, answer), answer);
    }
    hsa_iterate_agents(print_gpu, &gpus);
    printf("gpus: %d\n", gpus);
    return 0;
}

/* Misuse.  Each case starts with these, from the first CPU and the first GPU.  */

static handle cpu, gpu, device_region, done, executable, unused_handle;
static void *device_page, *host_page, *read_only_page, *unused_pointer;
static size_t device_bytes;
static struct queue *queue;
static status queue_error;

static status note_agent(handle agent, void *unused)
{
    int type = device_type(agent);
    (void)unused;
    if (type == DEVICE_CPU && !cpu)
        cpu = agent;
    if (type == DEVICE_GPU && !gpu)
        gpu = agent;
    return SUCCESS;
}

static status note_device_region(handle region, void *unused)
{
    uint32_t segment = 0, flags = 0;
    (void)unused;
    hsa_region_get_info(region, REGION_SEGMENT, &segment);
    hsa_region_get_info(region, REGION_FLAGS, &flags);
    hsa_region_get_info(region, REGION_SIZE, &device_bytes);
    device_region = region;
    return segment == SEGMENT_GLOBAL && flags & COARSE_GRAINED ? BREAK : SUCCESS;
}

static void note_queue_error(status code, struct queue *source, void *unused)
{
    (void)source, (void)unused;
    __atomic_store_n(&queue_error, code, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(done, 0);
}

static status create_queue(handle agent, uint32_t size)
{
    return hsa_queue_create(agent, size, QUEUE_MULTI, note_queue_error, NULL, UINT32_MAX, UINT32_MAX, &queue);
}

static void set_up(void)
{
    open_runtime();
    host_page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    read_only_page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (hsa_init() || hsa_iterate_agents(note_agent, NULL) || !gpu ||
        hsa_agent_iterate_regions(gpu, note_device_region, NULL) != BREAK ||
        hsa_memory_allocate(device_region, PAGE, &device_page) || hsa_signal_create(1, 0, NULL, &done) ||
        hsa_executable_create_alt(PROFILE_FULL, 0, NULL, &executable) || create_queue(gpu, 64))
        fail("there is no usable GPU", "");
}

/* Submits a packet that is zero but for its first word, and returns what the error callback got.  */
static status submit(uint32_t first_word)
{
    uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
    uint32_t *packet = queue->ring[index];
    memset(packet + 1, 0, 13 * sizeof *packet);
    memcpy(packet + 14, &done, sizeof done);
    __atomic_store_n(packet, first_word, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell, index);
    while (hsa_signal_wait_scacquire(done, CONDITION_EQ, 0, UINT64_MAX, 0) != 0)
        continue;
    return __atomic_load_n(&queue_error, __ATOMIC_ACQUIRE);
}

static status copy_asynchronously(void *from, handle completion)
{
    status code = hsa_amd_memory_async_copy(device_page, gpu, from, cpu, PAGE, 0, NULL, completion);
    while (code == SUCCESS && hsa_signal_wait_scacquire(completion, CONDITION_EQ, 0, UINT64_MAX, 0) != 0)
        continue;
    return code;
}

static status load_zeros(void)
{
    handle reader;
    status code = hsa_code_object_reader_create_from_memory(host_page, PAGE, &reader);
    return code ? code : hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL);
}

#define TWICE(call) ((call), (call))

#define MISUSES(X) \
    X(call_after_shut_down, (hsa_shut_down(), hsa_signal_create(0, 0, NULL, &done))) \
    X(shut_down_twice, TWICE(hsa_shut_down())) \
    X(unknown_system_attribute, hsa_system_get_info(0x7fff, host_page)) \
    X(unknown_agent_attribute, hsa_agent_get_info(gpu, 0x7fff, host_page)) \
    X(attribute_into_null, hsa_agent_get_info(gpu, AGENT_DEVICE, NULL)) \
    X(null_agent, hsa_agent_get_info(0, AGENT_DEVICE, host_page)) \
    X(null_region, hsa_memory_allocate(0, PAGE, &unused_pointer)) \
    X(allocate_nothing, hsa_memory_allocate(device_region, 0, &unused_pointer)) \
    X(allocate_more_than_exists, hsa_memory_allocate(device_region, 2 * device_bytes, &unused_pointer)) \
    X(allocate_more_than_is_free, hsa_memory_allocate(device_region, device_bytes, &unused_pointer)) \
    X(free_null, hsa_memory_free(NULL)) \
    X(free_twice, TWICE(hsa_memory_free(device_page))) \
    X(free_inside_a_block, hsa_memory_free((char *)device_page + 8)) \
    X(free_host_memory, hsa_memory_free(host_page)) \
    X(copy_from_null, hsa_memory_copy(device_page, NULL, 8)) \
    X(copy_past_a_block, hsa_memory_copy((char *)device_page + 8, host_page, PAGE)) \
    X(copy_from_read_only_memory, hsa_memory_copy(device_page, read_only_page, PAGE)) \
    X(async_copy_without_a_signal, copy_asynchronously(device_page, 0)) \
    X(async_copy_from_unlocked_memory, copy_asynchronously(host_page, done)) \
    X(async_copy_with_an_empty_list, \
      hsa_amd_memory_async_copy(device_page, gpu, device_page, gpu, 8, 0, &done, done)) \
    X(fill_misaligned, hsa_amd_memory_fill((char *)device_page + 1, 0, 1)) \
    X(fill_unlocked_memory, hsa_amd_memory_fill(host_page, 0, 1)) \
    X(lock_nothing, hsa_amd_memory_lock(host_page, 0, NULL, 0, &unused_pointer)) \
    X(lock_twice, TWICE(hsa_amd_memory_lock(host_page, PAGE, NULL, 0, &unused_pointer))) \
    X(lock_read_only_memory, hsa_amd_memory_lock(read_only_page, PAGE, NULL, 0, &unused_pointer)) \
    X(unlock_unlocked_memory, hsa_amd_memory_unlock(host_page)) \
    X(allow_access_to_unknown_memory, hsa_amd_agents_allow_access(1, &gpu, NULL, host_page)) \
    X(allow_access_inside_a_block, hsa_amd_agents_allow_access(1, &gpu, NULL, (char *)device_page + 8)) \
    X(destroy_null_signal, hsa_signal_destroy(0)) \
    X(destroy_signal_twice, TWICE(hsa_signal_destroy(done))) \
    X(queue_size_not_a_power_of_two, create_queue(gpu, 100)) \
    X(queue_too_small, create_queue(gpu, 1)) \
    X(queue_too_large, create_queue(gpu, 1u << 30)) \
    X(queue_on_the_cpu, create_queue(cpu, 64)) \
    X(destroy_queue_twice, TWICE(hsa_queue_destroy(queue))) \
    X(packet_of_unknown_type, submit(0x7f)) \
    X(dispatch_without_dimensions, submit(2)) \
    X(load_what_is_not_elf, load_zeros()) \
    X(freeze_twice, TWICE(hsa_executable_freeze(executable, NULL))) \
    X(unknown_symbol, hsa_executable_get_symbol_by_name(executable, "absent", &gpu, &unused_handle))

#define DEFINE(name, call) \
    static status name(void) \
    { \
        return call; \
    }
MISUSES(DEFINE)

static void try_in_child(const char *name, status (*misuse)(void))
{
    int ending;
    printf("%s: ", name);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        alarm(PATIENCE_SECONDS);
        set_up();
        print_status(misuse());
        fflush(stdout);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &ending, 0) != child)
        fail("cannot run a child process", "");
    if (WIFSIGNALED(ending))
        puts(WTERMSIG(ending) == SIGALRM ? "hangs" : WTERMSIG(ending) == SIGABRT ? "aborts" : "crashes");
    else if (WEXITSTATUS(ending) != 0)
        exit(WEXITSTATUS(ending));
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "attributes") == 0)
        return print_attributes();
    if (argc != 2 || strcmp(argv[1], "misuse") != 0)
        fail("usage: probe attributes|misuse", "");
#define TRY(name, call) try_in_child(#name, name);
    MISUSES(TRY)
    return 0;
}
