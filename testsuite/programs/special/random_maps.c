/* Random directives on nodes that point to one another, against a model on the host.  The model reads a
   value only where OpenMP says that it is current, so the program is right whether devices copy or share.

   usage: random_maps FIRST_SEED SEEDS  */
#if REQUIRED == 1
#pragma omp requires unified_shared_memory
#elif REQUIRED == 2
#pragma omp requires self_maps
#endif
#include "memory/probe.h"
#include "random.h"

enum { NODES = 6, STEPS = 120, LONGEST_WALK = 4 };

struct node {
    long value;
    struct node *next;
};

/* These have a device copy in every mode.  */
struct node first, second;
#pragma omp declare target(first, second)
#ifdef LINKED
struct node linked;
#pragma omp declare target link(linked)
#else
#define linked on_heap[4]
#endif

static struct model {
    struct node *node;
    long value;
    /* Those of "enter data" on the node itself, and then those of every kind.  */
    int entries, references;
    /* How often "next" is attached.  */
    int attachments;
    struct model *next;
    int is_stale_on_host, is_stale_on_device;
} models[NODES];
static struct node *linked_node;

static void refresh_host(struct model *model)
{
    long *value = &model->node->value;
    if (model->is_stale_on_host) {
#pragma omp target update from(value[0:1])
    }
    model->is_stale_on_host = 0;
    CHECK(*value == model->value);
}

static void refresh_device(struct model *model)
{
    long *value __attribute__((unused)) = &model->node->value;
    if (model->is_stale_on_device) {
#pragma omp target update to(value[0:1])
    }
    model->is_stale_on_device = 0;
}

static void retain(struct model *model)
{
    model->is_stale_on_device &= model->references++ > 0;
}

static int may_release(struct model *model)
{
    return model->references > 1 || !model->attachments;
}

/* Comes before the directive.  */
static void release(struct model *model)
{
    if (model->references == 1)
        refresh_host(model);
    model->references--;
}

static int plan_a_walk(struct model *model, long *sum)
{
    int length = 0;
    for (; model && length < LONGEST_WALK; model = model->attachments ? model->next : NULL, length++) {
        refresh_device(model);
        *sum += model->value++;
        model->is_stale_on_host = 1;
    }
    return length;
}

/* The variable's name must lead to the same place as its address.  */
static __attribute__((noipa)) long by_name(struct node *node)
{
#ifdef LINKED
    return linked.value;
#else
    return node->value;
#endif
}

static long visit(struct node *node, int length, int is_linked)
{
    long sum = omp_is_initial_device() + (is_linked ? by_name(node) - node->value : 0);
    for (; length--; node = node->next)
        sum += node->value++;
    return sum;
}

/* A kernel follows the attached pointers from a node that is present.  */
static void walk(struct model *model)
{
    static long found;
    struct node *node = model->node;
    long expected = 0;
    int length = plan_a_walk(model, &expected), is_linked = node == linked_node;
    if (choose(2)) {
#pragma omp target map(from: found)
        found = visit(node, length, is_linked);
    } else {
#pragma omp target map(from: found) map(to: node[0:1]) nowait
        found = visit(node, length, is_linked);
#pragma omp taskwait
    }
    CHECK(found == expected);
}

/* A region that maps the next node and attaches it for its own duration.  */
static void walk_one_further(struct model *model)
{
    struct node *node = model->node;
    struct model *next = model->next;
    long found = 0;
    refresh_host(next);
    if (next->references)
        refresh_device(next);
#pragma omp target data map(to: node[0:1])
#pragma omp target map(to: node->next[0:1]) map(from: found)
    found = node->next->value;
    CHECK(found == next->value);
}

static void step(int depth);

/* The steps inside cannot end what the construct holds, and leave no attachment that would outlast it.  */
static void in_a_data_region(struct model *model, int depth)
{
    struct node *node __attribute__((unused)) = model->node;
    retain(model);
#pragma omp target data map(to: node[0:1])
    {
        for (int count = choose(8); count--;)
            step(depth + 1);
        if (!may_release(model)) {
#pragma omp target enter data map(to: node[0:1])
            model->entries++, model->references++;
        }
        release(model);
    }
}

static void leave(struct model *model)
{
    struct node *node __attribute__((unused)) = model->node;
    if (model->entries && may_release(model)) {
        release(model), model->entries--;
#pragma omp target exit data map(release: node[0:1])
    }
}

static void detach(struct model *model)
{
    struct node *node __attribute__((unused)) = model->node;
    if (model->attachments && may_release(model->next)) {
        release(model->next), model->attachments--;
#pragma omp target exit data map(release: node->next[0:1])
    }
}

static void step(int depth)
{
    struct model *model = &models[choose(NODES)];
    struct node *node = model->node;
    switch (choose(11)) {
    case 0:
        retain(model), model->entries++;
#pragma omp target enter data map(to: node[0:1])
        break;
    case 1:
        leave(model);
        break;
    case 2:
    case 3:
        if (model->references && model->next) {
            retain(model->next), model->attachments++;
#pragma omp target enter data map(to: node->next[0:1])
        }
        break;
    case 4:
        detach(model);
        break;
    case 5:
        /* A node points only to a later one, so there are no cycles.  */
        if (!model->attachments && model < &models[NODES - 1]) {
            model->next = model + 1 + choose(&models[NODES - 1] - model);
            node->next = model->next->node;
        }
        break;
    case 6:
        refresh_host(model);
        node->value = model->value = choose(1000);
        model->is_stale_on_device = 1;
        break;
    case 7:
    case 8:
        if (model->references)
            walk(model);
        break;
    case 9:
        if (model->next)
            walk_one_further(model);
        break;
    default:
        if (depth < 3)
            in_a_data_region(model, depth);
    }
}

static void round_of(unsigned seed)
{
    struct node on_stack, *on_heap = calloc(NODES, sizeof *on_heap);
    struct node *nodes[NODES] = {&first, &second, &on_stack, &on_heap[0], &on_heap[2], &linked};
    linked_node = &linked;
    random_state = seed;
    for (int i = 0, left = NODES; i < NODES; i++) {
        int pick = choose(left);
        struct node *node = nodes[pick];
        nodes[pick] = nodes[--left];
        *node = (struct node){i, NULL};
        models[i] = (struct model){node, i, .references = node == &first || node == &second};
        models[i].is_stale_on_device = 1;
    }
    for (int i = 0; i < STEPS; i++)
        step(0);
    for (int i = NODES - 1; i >= 0; i--)
        while (models[i].attachments)
            detach(&models[i]);
    for (int i = 0; i < NODES; i++) {
        while (models[i].entries)
            leave(&models[i]);
        refresh_host(&models[i]);
        CHECK(models[i].node->next == (models[i].next ? models[i].next->node : NULL));
    }
    free(on_heap);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    need_a_device();
    for (int seed = atoi(argv[1]); seed < atoi(argv[1]) + atoi(argv[2]); seed++)
        round_of(seed);
    answer_with_mapping();
}
