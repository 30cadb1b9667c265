#include <stdlib.h>

#define HALF 2
#define KEEP __attribute__((noipa))

struct vec { int n; double *p; };
struct mesh { struct vec cells; float weights[6]; struct vec *faces; };
struct flexible { int n; double tail[]; };

double table[4][5], *heap;
struct flexible flexible = {3, {1, 2, 3}};

void acc_copyin(void *, size_t);
KEEP static void use(void *data) { __asm__ volatile("" : : "r"(data) : "memory"); }
KEEP static double *allocate(int n) { return calloc(n, sizeof(double)); }

KEEP static void statics(int n)
{
    static int counts[7];
    heap = allocate(n);
#pragma omp target enter data map(to: table, counts[2:3], heap[0:n]) // table=160 counts[2:3]=28 heap[0:8]
#pragma omp target update to(flexible) // flexible=32
#pragma omp target // table=160
    table[1][1] = 1;
}

KEEP static void locals(int n)
{
    double fixed[10], varying[n], sum = 0;
    _Alignas(64) char aligned[64];
#pragma omp target data map(fixed[0:2 * n]) /* fixed[0:16]=80 varying[0:8] aligned[0:64]=64 */ \
    map(varying, aligned)
    {
#pragma omp target map(sum) // sum=8
        sum = 1;
    }
    {
        int first[100];
#pragma acc enter data copyin(first) // first[0:100]=400
    }
    {
        int second[50];
#pragma acc parallel copy(second) // second[0:50]=200
        second[0] = 1;
    }
}

KEEP static void pointers(double *x, int n, int half)
{
    double *alias = x, *rows[2] = {allocate(n), allocate(n)}, (*grid)[4] = (void *)allocate(4 * n);
    use(rows);
#pragma omp target update to(x[0:n]) // x[0:8]
#pragma omp target update to(alias[:half]) // alias[0:4]
#pragma omp target update to(x[half + 1:2]) // x[5:2]
#pragma omp target update to(rows[1][half:2], grid[2:2][0:4]) // rows[1][4:2] grid
#pragma omp target // alias
    alias[0] = 1;
    use(x), use(rows), use(grid), use(allocate(half));
}

KEEP static void members(int n)
{
    struct vec faces = {n, allocate(n)};
    struct mesh mesh = {{n, allocate(n)}, {0}, &faces};
#pragma omp target enter data map(to: mesh) // mesh=48
#pragma acc update self(mesh.cells.p[0:n]) // mesh.cells.p[0:8]
#pragma acc update self(mesh.weights[1:2]) // mesh.weights[1:2]=48
#pragma acc update self(mesh.faces->p[2:3]) // mesh.faces->p[2:3]
}

KEEP static void in_parallel(double *x, int n)
{
#pragma omp parallel
    {
        short own[3];
#pragma omp target map(x[0:n], own) // x[0:8]? own[0:3]=6
        x[0] = own[0];
    }
}

KEEP static void of_caller(double *view)
{
#pragma omp target update to(view[0:3]) // view[0:3]=48
    use(view);
}

KEEP static void tail(void *data)
{
    acc_copyin(data, 8); // data?=48
}

KEEP static int through_temporary(int count)
{
#pragma acc parallel reduction(+: count) // count
    count++;
    return count;
}

/* The optimiser gives `later` the slot of the directive's table, which holds the mapped address.  */
KEEP static void shared_slot(void)
{
    struct { double *p; } later;
    {
        double *lost = allocate(4);
#pragma omp target update to(lost[HALF:HALF]) // -
    }
    later.p = NULL;
    use(&later);
}

KEEP static void nameless(void)
{
    struct vec *wild = (void *)0x10008, *null = NULL;
    use(&wild), use(&null);
    acc_copyin(allocate(1), 8); // -
    acc_copyin((double[]){1, 2}, 16); // -
}

void run(void)
{
    double buffer[6];
    statics(8), locals(8), pointers(allocate(8), 8, 4), members(8), in_parallel(allocate(8), 8);
    of_caller(buffer), tail(buffer), through_temporary(1), shared_slot(), nameless();
}
