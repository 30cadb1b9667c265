/* Makes the same random calls on two sets of allocators: plain ones, which are libgomp's, and twins of
   which most are pinned or managed.  Each call must succeed on both or on neither.

   usage: random_allocators pinned|managed SEEDS  */
#include "memory/probe.h"
#include "random.h"

enum { ALLOCATORS = 4, BLOCKS = 8, STEPS = 300, LARGEST = 3000 };

static omp_allocator_handle_t allocators[ALLOCATORS][2];
static size_t alignments[ALLOCATORS];
static int successes, failures;

static struct block {
    unsigned char *twins[2], fill;
    size_t size;
    /* libgomp resizes a block in place if malloc happens to have aligned it, which changes what a pool is charged.  */
    int depends_on_luck;
} blocks[BLOCKS];

static void create(int index, int is_managed)
{
    omp_uintptr_t fallbacks[] = {omp_atv_null_fb, omp_atv_null_fb, omp_atv_default_mem_fb, omp_atv_allocator_fb};
    omp_uintptr_t fallback = fallbacks[choose(index ? 4 : 3)], pool = choose(4) ? 1 + choose(3 * LARGEST) : -1ul;
    int next = choose(index ? index : 1), is_special = choose(4);
    alignments[index] = choose(2) ? 1 : 1 << choose(10);
    for (int twin = 0; twin < 2; twin++) {
        int is_pinned = twin && is_special && !is_managed;
        omp_alloctrait_t traits[] = {
            {omp_atk_alignment, alignments[index]}, {omp_atk_pool_size, pool},
            {omp_atk_fallback, fallback},           {omp_atk_pinned, is_pinned ? omp_atv_true : omp_atv_false},
            {omp_atk_sync_hint, omp_atv_contended}, {omp_atk_fb_data, allocators[next][twin]},
        };
        omp_memspace_handle_t space = twin && is_special && is_managed ? ompx_gnu_managed_mem_space : omp_default_mem_space;
        allocators[index][twin] = omp_init_allocator(space, fallback == omp_atv_allocator_fb ? 6 : 5, traits);
        CHECK(allocators[index][twin] != omp_null_allocator);
    }
    if (fallback != omp_atv_null_fb)
        alignments[index] = 1;
}

static void check_filled(unsigned char *start, size_t size, unsigned char fill)
{
    for (size_t i = 0; i < size; i++)
        CHECK(start[i] == fill);
}

static void step(void)
{
    struct block *block = &blocks[choose(BLOCKS)];
    int index = choose(ALLOCATORS), call = choose(4), is_resized = block->twins[0] != NULL;
    size_t size = choose(8) && !block->depends_on_luck ? choose(LARGEST) : 0, alignment = 1;
    if (!is_resized && call >= 2)
        alignment = 1 << choose(10);
    unsigned char *results[2];
    for (int twin = 0; twin < 2; twin++) {
        omp_allocator_handle_t allocator = allocators[index][twin];
        unsigned char *old = block->twins[twin];
        results[twin] = is_resized  ? omp_realloc(old, size, call ? allocator : omp_null_allocator, omp_null_allocator)
                        : call == 0 ? omp_alloc(size, allocator)
                        : call == 1 ? omp_calloc(size, 1, allocator)
                        : call == 2 ? omp_aligned_alloc(alignment, size, allocator)
                                    : omp_aligned_calloc(alignment, 1, size, allocator);
    }
    CHECK(!results[0] == !results[1]);
    if (size == 0)
        *block = (struct block){0};
    if (!results[0]) {
        failures += size > 0;
        return;
    }
    successes++;
    unsigned char fill = choose(256);
    for (int twin = 0; twin < 2; twin++) {
        uintptr_t address = (uintptr_t)results[twin];
        CHECK(address % alignment == 0 && (address % alignments[index] == 0 || (is_resized && !call)));
        if (is_resized)
            check_filled(results[twin], size < block->size ? size : block->size, block->fill);
        else if (call % 2)
            check_filled(results[twin], size, 0);
        memset(results[twin], fill, size);
    }
    *block = (struct block){{results[0], results[1]}, fill, size, alignment > 16};
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    need_a_device();
    for (int seed = 0; seed < atoi(argv[2]); seed++) {
        random_state = seed;
        for (int i = 0; i < ALLOCATORS; i++)
            create(i, !strcmp(argv[1], "managed"));
        for (int i = 0; i < STEPS; i++)
            step();
        for (int twin = 0; twin < 2; twin++) {
            for (int i = 0; i < BLOCKS; i++)
                omp_free(blocks[i].twins[twin], omp_null_allocator);
            for (int i = 0; i < ALLOCATORS; i++)
                omp_destroy_allocator(allocators[i][twin]);
        }
        memset(blocks, 0, sizeof blocks);
    }
    CHECK(successes > 0 && failures > 0);
}
