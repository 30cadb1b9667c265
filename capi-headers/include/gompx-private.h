/* How the parts of one gompx release talk to each other.  Not for users: it may change.  */

#ifndef GOMPX_PRIVATE_H
#define GOMPX_PRIVATE_H

#include <stdbool.h>
#include <stdint.h>

struct gompx_device_row {
    const char *vendor, *name, *isa, *uid;
    /* Why the device can or cannot share the host's memory.  */
    const char *reason;
    /* Separated by spaces.  */
    const char *features;
    uint64_t memory_bytes;
    uint32_t compute_units;
    bool pinned_memory, managed_memory, shared_memory, integrated, coherent;
};

/* Gets a device, or else why the plugin has none.  The pointers last for the call.  */
typedef void gompx_device_visitor(void *context, const struct gompx_device_row *device,
                                  const char *why_none);

/* Exported by each plugin.  It needs no libgomp.  */
void gompx_plugin_list_devices(gompx_device_visitor *visit, void *context);

#endif
