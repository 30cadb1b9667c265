/* Random use of the pinned, managed and device allocators.  Every block must be aligned, keep its
   contents whatever happens to the others, and be the one that a kernel sees.

   usage: allocator_churn SEED  */
#include "memory/probe.h"

enum { SLOTS = 48, STEPS = 600, PINNED = 0, MANAGED, DEVICE, KINDS };

static struct block {
    unsigned char *start, mark;
    size_t size;
    int kind;
} blocks[SLOTS];

static omp_allocator_handle_t allocators[DEVICE];

/* A block is known by its first and last bytes.  */
static void stamp(struct block *block)
{
    unsigned char *start = block->start, mark = block->mark = rand();
    size_t last = block->size - 1;
    if (block->kind != DEVICE && rand() % 4) {
        start[0] = start[last] = mark;
        return;
    }
#pragma omp target thread_limit(1) is_device_ptr(start)
    start[0] = start[last] = mark;
}

static void check_stamp(const struct block *block)
{
    int host = omp_get_initial_device(), owner = block->kind == DEVICE ? 0 : host;
    unsigned char first, last;
    CHECK(omp_target_memcpy(&first, block->start, 1, 0, 0, host, owner) == 0);
    CHECK(omp_target_memcpy(&last, block->start, 1, 0, block->size - 1, host, owner) == 0);
    CHECK(first == block->mark && last == block->mark);
}

static void allocate(struct block *block)
{
    size_t alignment = (size_t)1 << rand() % 13, size = 1 + rand() % (2 << rand() % 22);
    int kind = rand() % KINDS;
    /* AMD locks these pages, and 'ulimit -l' is often 8 MiB.  */
    if (kind == PINNED)
        size = 1 + size % (64 << 10);
    unsigned char *start = kind == DEVICE ? omp_target_alloc(size, 0) : omp_aligned_alloc(alignment, size, allocators[kind]);
    CHECK(start && (uintptr_t)start % (kind == DEVICE ? 256 : alignment) == 0);
    for (struct block *other = blocks; other < blocks + SLOTS; other++)
        CHECK(!other->start || other->start + other->size <= start || start + size <= other->start);
    *block = (struct block){.start = start, .size = size, .kind = kind};
    stamp(block);
}

static void release(struct block *block)
{
    check_stamp(block);
    if (block->kind == DEVICE)
        omp_target_free(block->start, 0);
    else
        omp_free(block->start, allocators[block->kind]);
    block->start = NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    srand(atoi(argv[1]));
    allocators[PINNED] = strict_allocator(omp_default_mem_space, omp_atv_true);
    allocators[MANAGED] = strict_allocator(ompx_gnu_managed_mem_space, omp_atv_false);
    for (int step = 0; step < STEPS; step++) {
        struct block *block = &blocks[rand() % SLOTS];
        (block->start ? release : allocate)(block);
        if (rand() % 100 == 0)
            OPTIONAL(gompx_trim)();
    }
    for (struct block *block = blocks; block < blocks + SLOTS; block++)
        if (block->start)
            release(block);
    OPTIONAL(gompx_trim)();
}
