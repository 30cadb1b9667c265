/* Correct code that looks like a mistake, in OpenMP and in OpenACC.  The checker must have nothing to say.  */

#include <string.h>

#include "../check.h"

#pragma GCC diagnostic ignored "-Wunknown-pragmas"

enum { N = 300 };

struct padded {
    char tag;
    double value;
    unsigned low : 3, high : 5;
};

struct vector {
    double *values;
};

static void padding_and_bit_fields(void)
{
    static struct padded made[N], copied[N];
#pragma omp target teams distribute parallel for map(alloc: made) map(from: copied)
#pragma acc parallel loop create(made) copyout(copied)
    for (int i = 0; i < N; i++) {
        made[i].tag = 1, made[i].value = i, made[i].low = i, made[i].high = 2;
        copied[i] = made[i];
        copied[i].value += made[i].tag + made[i].high;
    }
    CHECK(copied[9].value == 12 && copied[9].low == 1);
}

/* The compiler may load the undefined elements too, and throw them away.  */
static void every_other_element(void)
{
    static int half[N], result[N];
#pragma omp target data map(alloc: half) map(from: result)
#pragma acc data create(half) copyout(result)
    {
#pragma omp target teams distribute parallel for simd
#pragma acc parallel loop
        for (int i = 0; i < N; i += 2)
            half[i] = i;
#pragma omp target teams distribute parallel for simd
#pragma acc parallel loop
        for (int i = 0; i < N; i++) {
            int value = half[i];
            result[i] = i % 2 ? 0 : value + 1;
        }
    }
    CHECK(result[10] == 11 && result[11] == 0);
}

static void reductions_and_atomics(void)
{
    double sum = 0;
    int counts[4] = {0}, flag = 0;
#pragma omp target teams distribute parallel for simd reduction(+: sum) map(counts, flag)
#pragma acc parallel loop gang worker vector reduction(+: sum) copy(counts, flag)
    for (int i = 0; i < N; i++) {
        int seen;
#pragma omp atomic
#pragma acc atomic
        counts[i % 4]++;
#pragma omp atomic write
#pragma acc atomic write
        flag = i + 1;
#pragma omp atomic read
#pragma acc atomic read
        seen = flag;
        sum += seen > 0;
    }
    CHECK(sum == N && counts[3] == N / 4);
}

static void pointers_that_are_attached_again(void)
{
    static double first[N], second[N];
    struct vector v;
#pragma omp target enter data map(to: v)
#pragma acc enter data copyin(v)
    for (int round = 0; round < 2; round++) {
        v.values = round ? second : first;
#pragma omp target map(v.values[0:N])
#pragma acc serial copy(v.values[0:N])
        v.values[1] = round + 1;
    }
#pragma omp target exit data map(delete: v)
#pragma acc exit data delete(v)
    CHECK(first[1] == 1 && second[1] == 2);
}

static void queues_in_order(void)
{
    static double a[N], b[N];
#pragma omp target data map(a, b)
#pragma acc data copy(a, b)
    {
#pragma omp target nowait depend(out: a)
#pragma acc serial async(1)
        a[0] = 1;
        /* Other elements of the same array.  */
#pragma omp target nowait
#pragma acc serial async(2)
        a[1] = 2;
#pragma omp target nowait depend(in: a)
#pragma acc serial async(3) wait(1)
        b[0] = a[0];
#pragma omp taskwait
#pragma acc wait
        a[2] = 3;
#pragma omp target update to(a[2:1])
#pragma acc update device(a[2:1])
#pragma omp target
#pragma acc serial
        b[1] = a[1] + a[2];
        /* Each kernel has the value that the counter had at its construct.  */
        for (int step = 2; step < 6; step++) {
#pragma omp target
#pragma acc parallel num_gangs(1) async(1)
            b[step] = step;
        }
#pragma acc wait
    }
    CHECK(b[0] == 1 && b[1] == 5);
}

static void locks_and_barriers(void)
{
#ifndef _OPENACC
    int critical = 0, locked = 0, next[8], got[8];
#pragma omp target parallel num_threads(8) map(critical, locked) map(alloc: next) map(from: got)
    {
        static omp_lock_t lock;
        int self = omp_get_thread_num(), count = omp_get_num_threads();
#pragma omp single
        {
            omp_init_lock(&lock);
            memset(got, 0, sizeof got);
        }
#pragma omp critical
        critical++;
        omp_set_lock(&lock);
        locked++;
        omp_unset_lock(&lock);
        next[self] = self;
#pragma omp barrier
        got[self] = next[(self + 1) % count];
    }
    CHECK(critical > 1 && critical == locked && got[0] == 1);
#endif
}

/* The team that ends last adds up the others' sums.  */
static void release_and_acquire(void)
{
#ifndef _OPENACC
    int partial[4], done = 0, total = 0;
#pragma omp target teams num_teams(4) map(alloc: partial) map(done, total)
    {
        int before, teams = omp_get_num_teams();
        partial[omp_get_team_num()] = 1;
#pragma omp parallel num_threads(1) shared(before)
#pragma omp atomic capture seq_cst
        before = done++;
        for (int team = 0; before == teams - 1 && team < teams; team++)
            total += partial[team];
    }
    CHECK(total == done);
#endif
}

/* The C library reads the whole word in which a string ends.  */
static void strings(void)
{
    char *text = strdup("ten bytes");
    int length;
#pragma omp target map(to: text[0:10]) map(from: length)
#pragma acc data copyin(text[0:10])
#pragma acc serial present(text[0:10]) copyout(length)
    length = __builtin_strlen(text);
    CHECK(length == 9);
    free(text);
}

/* When the region starts, data that was present at its construct has gone.  */
static void unmapped_before_a_deferred_region(void)
{
#ifndef _OPENACC
    static int a[N], b[N];
#pragma omp target enter data map(to: a)
#pragma omp parallel num_threads(1)
    {
#pragma omp task depend(out: a)
        {
#pragma omp target exit data map(delete: a)
        }
#pragma omp target map(from: a, b) nowait depend(in: a)
        for (int i = 0; i < N; i++)
            a[i] = b[i] = 1;
    }
    CHECK(b[N - 1] == 1 && a[0] <= 1);
#endif
}

/* The data region's end comes to data that has gone, and to data that it is no longer the last to have.  */
static void deleted_inside_a_data_region(void)
{
#ifndef _OPENACC
    int gone = 1, kept = 2, always = 3;
    for (int round = 0; round < 20; round++) {
#pragma omp target data map(to: gone) map(kept) map(always, tofrom: always)
        {
#pragma omp target enter data map(to: kept, always)
#pragma omp target map(gone, kept, always)
            kept += gone, always += gone;
#pragma omp target exit data map(delete: gone)
            CHECK(!omp_target_is_present(&gone, omp_get_default_device()));
            /* These take the place of what libgomp has freed.  */
            for (size_t size = 16; size <= 512; size += 16) {
                void *volatile block = memset(malloc(size), 0x55, size);
                __asm__ volatile("" ::: "memory");
                free(block);
            }
        }
        CHECK(kept == 2 + round && always == 4 + round);
#pragma omp target exit data map(from: kept) map(release: always)
        CHECK(kept == 3 + round);
    }
#endif
}

int main(void)
{
    padding_and_bit_fields();
    every_other_element();
    reductions_and_atomics();
    pointers_that_are_attached_again();
    queues_in_order();
    locks_and_barriers();
    release_and_acquire();
    strings();
    unmapped_before_a_deferred_region();
    deleted_inside_a_data_region();
}
