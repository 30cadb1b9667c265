/* An LD_AUDIT library that records which plugin libgomp opened, and what it asked of it.
   It watches from the loader, so it works alike with any plugin, on any GPU, up to a crash.
   WITNESS_PLUGIN is the plugin's file name, and WITNESS_LOG gets a line for each event. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void record(const char *event, const char *subject)
{
    int log = open(getenv("WITNESS_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || dprintf(log, "%s %s\n", event, subject) < 0)
        abort();
    close(log);
}

/* The watched functions take up to seven integers or pointers, which is what a wrapper passes on. */
typedef uintptr_t word;
typedef word entry_point(word, word, word, word, word, word, word);

#define WATCHED(X)            \
    X(init_device, "started") \
    X(run, "launched")        \
    X(async_run, "launched")  \
    X(openacc_exec, "launched") X(openacc_async_exec, "launched")

#define WRAPPER(name, event)                                                       \
    static entry_point *real_##name;                                               \
    static word wrap_##name(word a, word b, word c, word d, word e, word f, word g) \
    {                                                                              \
        static char seen;                                                          \
        if (!__atomic_test_and_set(&seen, __ATOMIC_RELAXED))                       \
            record(event, #name);                                                  \
        return real_##name(a, b, c, d, e, f, g);                                   \
    }
WATCHED(WRAPPER)

static uintptr_t *plugin;

unsigned la_version(unsigned version)
{
    return version;
}

unsigned la_objopen(struct link_map *object, Lmid_t space, uintptr_t *cookie)
{
    (void)space;
    if (strcmp(basename(object->l_name), getenv("WITNESS_PLUGIN")) != 0)
        return 0;
    record("opened", object->l_name);
    plugin = cookie;
    return LA_FLG_BINDTO;
}

uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *user, uintptr_t *owner, unsigned *flags,
                       const char *wanted)
{
    (void)index, (void)user, (void)flags;
#define SUBSTITUTE(name, event)                                        \
    if (owner == plugin && strcmp(wanted, "GOMP_OFFLOAD_" #name) == 0) { \
        real_##name = (entry_point *)symbol->st_value;                 \
        return (uintptr_t)wrap_##name;                                 \
    }
    /* A plugin withholds an entry point by resolving it to null. */
    if (symbol->st_value == 0)
        return 0;
    WATCHED(SUBSTITUTE)
    return symbol->st_value;
}
