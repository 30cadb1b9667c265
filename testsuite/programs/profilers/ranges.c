/* Stands where a vendor's profiler would: it is an NVTX injection library and a ROCTx library.
   It prints each range as it opens, indented by the thread's open ones. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static __thread int depth;
static int open_ranges;

static int push(const char *interface, const char *name)
{
    printf("%s %*s%s\n", interface, 2 * depth, "", name);
    __atomic_add_fetch(&open_ranges, 1, __ATOMIC_RELAXED);
    return depth++;
}

static int pop(void)
{
    if (depth == 0)
        abort();
    __atomic_sub_fetch(&open_ranges, 1, __ATOMIC_RELAXED);
    return --depth;
}

__attribute__((destructor)) static void check_that_all_have_ended(void)
{
    if (open_ranges != 0)
        abort();
}

int roctxRangePushA(const char *name) { return push("roctx", name); }
int roctxRangePop(void) { return pop(); }

struct attributes {
    uint16_t version, size;
    uint32_t category, color_type, color, payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const char *message;
};

struct callbacks {
    size_t size;
    int (*get_table)(int module, void ****table, unsigned *size);
};

static void *create_domain(const char *name) { return strdup(name); }
static int push_plainly(const char *name) { return push("nvtx", name); }

static int push_in_domain(const char *domain, const struct attributes *range)
{
    if (range->version != 3 || range->size != sizeof *range || range->message_type != 1)
        abort();
    return push(domain, range->message);
}

/* With NO_DOMAINS set, it takes only the oldest of NVTX's functions. */
int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t))
{
    const struct callbacks *callbacks = export_table(1);
    void ***core, ***core2;
    unsigned size, size2;
    if (!callbacks->get_table(1, &core, &size) || !callbacks->get_table(5, &core2, &size2) || size != 16 || size2 != 16)
        abort();
    *core[9] = push_plainly, *core[11] = pop;
    if (!getenv("NO_DOMAINS"))
        *core2[12] = create_domain, *core2[4] = push_in_domain, *core2[5] = pop;
    return 1;
}
