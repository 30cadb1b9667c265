/* An OMPT tool that prints each callback and trace record as a line of JSON.
   TOOL_MODE is "emi" (the default), "classic" for OpenMP 5.0's callbacks, "decline" or "refuse". */
#include <gompx-ompt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "tool: not %s\n", #condition), abort()))
#define SAY(event, format, ...) printf("{\"event\":\"" event "\"," format "}\n", __VA_ARGS__)
#define LOOK_UP(name) (name = (ompt_##name##_t)lookup("ompt_" #name), REQUIRE(name))

static ompt_set_callback_t set_callback;
static ompt_get_callback_t get_callback;
static ompt_get_target_info_t get_target_info;
static ompt_get_num_devices_t get_num_devices;
static ompt_set_trace_ompt_t set_trace_ompt;
static ompt_start_trace_t start_trace;
static ompt_flush_trace_t flush_trace;
static ompt_get_device_time_t get_device_time;
static ompt_get_record_ompt_t get_record_ompt;
static ompt_advance_buffer_cursor_t advance_buffer_cursor;

static ompt_device_t *devices[8];
static int is_finalized;

static int is(const char *mode) { return getenv("TOOL_MODE") && strcmp(getenv("TOOL_MODE"), mode) == 0; }

/* Far from the runtime's own ids, so that a test can tell whose a record has. */
static uint64_t new_id(void)
{
    static uint64_t last = 1000000;
    return __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

static void target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device, ompt_data_t *task, ompt_id_t id,
                   const void *code)
{
    REQUIRE(task && devices[device] && !is_finalized);
    SAY("target", "\"kind\":%d,\"endpoint\":%d,\"device\":%d,\"target\":%lu,\"code\":%lu", kind, endpoint, device, id,
        (uintptr_t)code);
}

static void target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device, ompt_data_t *task,
                       ompt_data_t *target_task, ompt_data_t *data, const void *code)
{
    REQUIRE(target_task && (data->value == 0) == (endpoint == ompt_scope_begin));
    if (endpoint == ompt_scope_begin)
        data->value = new_id();
    target(kind, endpoint, device, task, data->value, code);
}

static void data_op(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t kind, void *from, int from_device, void *to,
                    int to_device, size_t bytes, const void *code)
{
    uint64_t device, current_target, current_id;
    REQUIRE(get_target_info(&device, &current_target, &current_id) && current_id == id && devices[device]);
    REQUIRE(kind == ompt_target_data_delete ? from : to);
    SAY("data_op", "\"kind\":%d,\"target\":%lu,\"id\":%lu,\"from\":%d,\"to\":%d,\"bytes\":%zu,\"code\":%lu", kind, target,
        id, from_device, to_device, bytes, (uintptr_t)code);
}

static void data_op_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task, ompt_data_t *data, ompt_id_t *id,
                        ompt_target_data_op_t kind, void *from, int from_device, void *to, int to_device, size_t bytes,
                        const void *code)
{
    REQUIRE(target_task);
    if (endpoint == ompt_scope_begin)
        *id = new_id();
    else
        data_op(data->value, *id, kind, from, from_device, to, to_device, bytes, code);
}

static void submit(ompt_id_t target, ompt_id_t id, unsigned teams)
{
    SAY("submit", "\"target\":%lu,\"id\":%lu,\"teams\":%u", target, id, teams);
}

static void submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *data, ompt_id_t *id, unsigned teams)
{
    if (endpoint == ompt_scope_begin)
        *id = new_id();
    else
        submit(data->value, *id, teams);
}

/* Small, and not a whole number of records. */
static void request(int device, ompt_buffer_t **buffer, size_t *bytes)
{
    REQUIRE(devices[device]);
    *buffer = malloc(*bytes = 3 * sizeof(ompt_record_ompt_t) + 50);
}

static void complete(int device, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t cursor, int is_owned)
{
    /* The runtime must hold no lock that this needs. */
    REQUIRE(flush_trace(devices[device]));
    for (int more = bytes > 0; more; more = advance_buffer_cursor(devices[device], buffer, bytes, cursor, &cursor)) {
        ompt_record_ompt_t *it = get_record_ompt(buffer, cursor);
        ompt_record_target_data_op_t *copy = &it->record.target_data_op;
        ompt_record_target_kernel_t *kernel = &it->record.target_kernel;
        REQUIRE(it->time <= get_device_time(devices[device]) && it->thread_id != 0);
        if (it->type == ompt_callback_target) {
            SAY("target record", "\"kind\":%d,\"endpoint\":%d,\"target\":%lu", it->record.target.kind,
                it->record.target.endpoint, it->target_id);
        } else if (it->type == ompt_callback_target_data_op) {
            REQUIRE(it->time <= copy->end_time);
            SAY("data_op record", "\"kind\":%d,\"target\":%lu,\"id\":%lu,\"bytes\":%zu,\"code\":%lu", copy->optype,
                it->target_id, copy->host_op_id, copy->bytes, (uintptr_t)copy->codeptr_ra);
        } else {
            REQUIRE(it->type == ompt_callback_target_submit && it->time < kernel->end_time && kernel->granted_num_teams);
            SAY("submit record", "\"target\":%lu,\"id\":%lu,\"teams\":%u", it->target_id, kernel->host_op_id,
                kernel->requested_num_teams);
        }
    }
    REQUIRE(is_owned);
    free(buffer);
}

static void device_initialize(int number, const char *type, ompt_device_t *device, ompt_function_lookup_t lookup,
                              const char *documentation)
{
    (void)documentation;
    REQUIRE(!devices[number] && !lookup("ompt_no_such_function"));
    devices[number] = device;
    LOOK_UP(set_trace_ompt), LOOK_UP(start_trace), LOOK_UP(flush_trace), LOOK_UP(get_device_time);
    LOOK_UP(get_record_ompt), LOOK_UP(advance_buffer_cursor);
    REQUIRE(set_trace_ompt(device, 1, ompt_callback_thread_begin) == ompt_set_never);
    REQUIRE(set_trace_ompt(device, 1, 0) == ompt_set_always && start_trace(device, request, complete));
    SAY("device_initialize", "\"device\":%d,\"type\":\"%s\"", number, type);
}

static void device_finalize(int number)
{
    REQUIRE(devices[number]);
    devices[number] = NULL;
    SAY("device_finalize", "\"device\":%d", number);
}

static void device_load(int number, const char *file, int64_t offset, void *in_file, size_t bytes, void *on_host,
                        void *on_device, uint64_t module)
{
    (void)offset, (void)in_file, (void)on_device;
    REQUIRE(bytes == 0 || memcmp(on_host, "\177ELF", 4) == 0);
    SAY("device_load", "\"device\":%d,\"file\":\"%s\",\"module\":%lu", number, strrchr(file, '/') + 1, module);
}

static void device_unload(int number, uint64_t module)
{
    SAY("device_unload", "\"device\":%d,\"module\":%lu", number, module);
}

#define SET(event) set_callback(ompt_callback_##event, (ompt_callback_t)event)
#define SET_TARGET(event) set_callback(ompt_callback_target_##event, (ompt_callback_t)event)

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t *data)
{
    LOOK_UP(set_callback), LOOK_UP(get_callback), LOOK_UP(get_target_info), LOOK_UP(get_num_devices);
    REQUIRE(data->value == 42 && get_num_devices() == host && !get_target_info(NULL, NULL, NULL));
    REQUIRE(set_callback(ompt_callback_thread_begin, abort) == ompt_set_never && set_callback(99, abort) == ompt_set_error);
    int results = SET(device_initialize) & SET(device_finalize) & SET(device_load) & SET(device_unload);
    results &= is("classic") ? SET_TARGET(data_op) & SET_TARGET(submit) : SET_TARGET(data_op_emi) & SET_TARGET(submit_emi);
    ompt_callback_t callback;
    REQUIRE(results == ompt_set_always && !get_callback(ompt_callback_thread_begin, &callback));
    REQUIRE(get_callback(ompt_callback_device_load, &callback) && callback == (ompt_callback_t)device_load);
    SAY("initialize", "\"host\":%d,\"constructs\":%d", host, is("classic") ? SET(target) : SET(target_emi));
    return !is("refuse");
}

static void finalize(ompt_data_t *data)
{
    SAY("finalize", "\"data\":%lu", data->value);
    is_finalized = 1;
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime)
{
    static ompt_start_tool_result_t result = {initialize, finalize, {42}};
    /* A forked child would print the buffer again. */
    setlinebuf(stdout);
    SAY("start", "\"version\":%u,\"runtime\":\"%s\"", version, runtime);
    return is("decline") ? NULL : &result;
}
