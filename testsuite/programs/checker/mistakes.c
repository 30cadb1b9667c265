/* Mistakes that people make, in OpenMP and in OpenACC.  The argument names one.  A comment on a line says what
   the checker must find there: the case, the severity, the kind, and a part of the message.  With "omp" or "acc"
   before the case it holds only for that interface, and with "lanes" only where each lane has an iteration.  */

#include <omp.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENACC
#include <openacc.h>
#endif

#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"

enum { N = 200 };

struct vector {
    int length;
    double *values;
};

struct halves {
    double low[N], high[N];
};

static const double limits[] = {0, 1};
double factor = 1;
#pragma omp declare target(factor)
#pragma acc declare copyin(factor)

#define CASE(name) __attribute__((noipa)) static void name(int n, double *x, double *y)

CASE(missing_update_to)
{
#pragma omp target data map(to: x[0:n])
#pragma acc data copyin(x[0:n])
    {
        x[7] = 2;
#pragma omp target teams distribute parallel for map(from: y[0:n])
#pragma acc parallel loop present(x[0:n]) copyout(y[0:n])
        for (int i = 0; i < n; i++)
            y[i] = x[i]; /* missing_update_to: warning stale-data an old value of 'x[7]' */
    }
}

CASE(missing_update_from)
{
#pragma omp target enter data map(to: y[0:n])
#pragma acc enter data copyin(y[0:n])
#pragma omp target teams distribute parallel for /* omp missing_update_from: warning lost-result 'y' are never copied back */
#pragma acc parallel loop present(y[0:n]) /* acc missing_update_from: warning lost-result 'y' are never copied back */
    for (int i = 0; i < n; i++)
        y[i] = 2;
}

CASE(to_for_tofrom)
{
#pragma omp target teams distribute parallel for map(to: x[0:n], y[0:n]) /* omp to_for_tofrom: warning lost-result 'y' are thrown away */
#pragma acc parallel loop copyin(x[0:n], y[0:n]) /* acc to_for_tofrom: warning lost-result 'y' are thrown away */
    for (int i = 0; i < n; i++)
        y[i] += x[i];
}

CASE(from_for_tofrom)
{
#pragma omp target teams distribute parallel for map(to: x[0:n]) map(from: y[0:n])
#pragma acc parallel loop copyin(x[0:n]) copyout(y[0:n])
    for (int i = 0; i < n; i++)
        y[i] += x[i]; /* from_for_tofrom: error uninitialised-use uses 'y[ */
}

CASE(alloc_for_to)
{
#pragma omp target teams distribute parallel for map(alloc: x[0:n]) map(tofrom: y[0:n])
#pragma acc parallel loop create(x[0:n]) copy(y[0:n])
    for (int i = 0; i < n; i++)
        if (x[i] > 0) /* alloc_for_to: error uninitialised-use uses 'x[ */
            y[i] = 2;
}

CASE(unused_edge)
{
    double scaled[N];
#pragma omp target data map(alloc: x[0:n], scaled)
#pragma acc data create(x[0:n], scaled)
    {
#pragma omp target update to(x[1:n - 1])
#pragma acc update device(x[1:n - 1])
#pragma omp target teams distribute parallel for
#pragma acc parallel loop present(x[0:n])
        for (int i = 0; i < n; i++)
            scaled[i] = 2 * x[i]; /* unused_edge: warning uninitialised-use uses 'x[0]' */
#pragma omp target teams distribute parallel for map(y[0:n])
#pragma acc parallel loop copy(y[0:n])
        for (int i = 1; i < n; i++)
            y[i] = scaled[i];
    }
}

CASE(used_edge)
{
    double scaled[N];
#pragma omp target data map(alloc: x[0:n], scaled)
#pragma acc data create(x[0:n], scaled)
    {
#pragma omp target update to(x[1:n - 1])
#pragma acc update device(x[1:n - 1])
#pragma omp target teams distribute parallel for
#pragma acc parallel loop present(x[0:n])
        for (int i = 0; i < n; i++)
            scaled[i] = 2 * x[i]; /* used_edge: error uninitialised-use uses 'x[0]' */
#pragma omp target teams distribute parallel for map(y[0:n])
#pragma acc parallel loop copy(y[0:n])
        for (int i = 0; i < n; i++)
            y[i] = scaled[i];
    }
}

CASE(undefined_sum)
{
    double sum = 0;
#pragma omp target teams distribute parallel for map(alloc: x[0:n]) reduction(+: sum)
#pragma acc parallel loop create(x[0:n]) reduction(+: sum)
    for (int i = 0; i < n; i++)
        sum += x[i]; /* undefined_sum: error uninitialised-use uses 'x[ */
    y[0] = sum;
}

CASE(undefined_moved)
{
#pragma omp target teams distribute parallel for map(alloc: x[0:n]) map(from: y[0:n]) /* omp undefined_moved: warning uninitialised-copy 'y[0]' is copied to the host */
#pragma acc parallel loop create(x[0:n]) copyout(y[0:n]) /* acc undefined_moved: warning uninitialised-copy 'y[0]' is copied to the host */
    for (int i = 0; i < n; i++)
        y[i] = x[i];
}

CASE(partial_from)
{
#pragma omp target teams distribute parallel for map(from: y[0:n]) /* omp partial_from: warning uninitialised-copy 'y[199]' is copied to the host */
#pragma acc parallel loop copyout(y[0:n]) /* acc partial_from: warning uninitialised-copy 'y[199]' is copied to the host */
    for (int i = 0; i < n - 1; i++)
        y[i] = 2;
}

CASE(short_section)
{
#pragma omp target teams distribute parallel for map(to: x[0:n - 1]) map(tofrom: y[0:n])
#pragma acc parallel loop copyin(x[0:n - 1]) copy(y[0:n])
    for (int i = 0; i < n; i++)
        y[i] += x[i]; /* short_section: error out-of-bounds reads 'x[199]', past the end */
}

CASE(short_asynchronous)
{
#pragma omp target teams distribute parallel for map(tofrom: x[0:n], y[0:128]) nowait
#pragma acc parallel loop copy(x[0:n], y[0:128]) async
    for (int i = 0; i < 129; i++)
        y[i] = x[i]; /* short_asynchronous: error out-of-bounds writes 'y[128]', past the end */
#pragma omp taskwait
#pragma acc wait
}

CASE(short_member)
{
    static struct halves both;
#pragma omp target teams distribute parallel for map(tofrom: both.low[0:N - 1], both.high)
#pragma acc parallel loop copy(both.low[0:N - 1], both.high)
    for (int i = 0; i < n; i++)
        both.low[i] = both.high[i] + 1; /* short_member: error out-of-bounds writes 'both.low[199]', past the end */
}

CASE(already_present)
{
#pragma omp target enter data map(to: y[0:n])
#pragma acc enter data copyin(y[0:n])
#pragma omp target teams distribute parallel for map(tofrom: y[0:n]) /* omp already_present: warning lost-result copies nothing back here */
#pragma acc parallel loop copy(y[0:n]) /* acc already_present: warning lost-result copies nothing back here */
    for (int i = 0; i < n; i++)
        y[i] = 2;
}

CASE(overwritten)
{
#pragma omp target data map(y[0:n])
#pragma acc data copy(y[0:n])
    {
#pragma omp target teams distribute parallel for
#pragma acc parallel loop present(y[0:n])
        for (int i = 0; i < n; i++)
            y[i] = 2;
#pragma omp target update to(y[0:n]) /* omp overwritten: warning lost-result 'y' are overwritten */
#pragma acc update device(y[0:n]) /* acc overwritten: warning lost-result 'y' are overwritten */
    }
}

CASE(late_update)
{
#pragma omp target map(y[0:n])
#pragma acc serial copy(y[0:n])
    y[0] = 2;
#pragma omp target update from(y[0:n]) /* omp late_update: warning ignored-update does nothing for 'y[0:200]' */
#pragma acc update self(y[0:n]) /* acc late_update: error map-conflict 'y[0:200]' */
}

CASE(unmapped)
{
#pragma omp target teams distribute parallel for map(tofrom: y[0:n])
#pragma acc parallel loop copy(y[0:n]) firstprivate(x)
    for (int i = 0; i < n; i++)
        y[i] += x[i]; /* unmapped: error not-mapped 'x */
}

CASE(shallow_copy)
{
    struct vector v = {n, x};
#pragma omp target teams distribute parallel for map(to: v) map(tofrom: y[0:n])
#pragma acc parallel loop copyin(v) copy(y[0:n])
    for (int i = 0; i < n; i++)
        y[i] += v.values[i]; /* shallow_copy: error not-mapped 'v' is mapped, but a pointer in it */
}

CASE(declared)
{
    factor = 2;
#pragma omp target teams distribute parallel for map(from: y[0:n])
#pragma acc parallel loop copyout(y[0:n]) /* acc declared: warning stale-data an old value of 'factor' */
    for (int i = 0; i < n; i++)
        y[i] = factor; /* omp declared: warning stale-data an old value of 'factor' */
}

CASE(extended)
{
#pragma omp target enter data map(to: y[0:n / 2])
#pragma acc enter data copyin(y[0:n / 2])
#pragma omp target map(tofrom: y[0:n]) /* omp extended: error map-conflict does not lie within, 'y[0:100]' */
#pragma acc serial copy(y[0:n]) /* acc extended: error map-conflict does not lie within, 'y[0:100]' */
    y[0] = 2;
}

CASE(missing_reduction)
{
    double sum = 0;
#pragma omp target teams distribute parallel for map(to: x[0:n]) map(tofrom: sum)
#pragma acc parallel loop gang num_gangs(4) copyin(x[0:n]) copy(sum)
    for (int i = 0; i < n; i++)
        sum += x[i]; /* missing_reduction: error race writes 'sum' */
    y[0] = sum;
}

CASE(missing_private)
{
    double scratch[2] = {0};
#pragma omp target teams distribute parallel for map(from: y[0:n])
#pragma acc parallel loop gang num_gangs(4) copyout(y[0:n])
    for (int i = 0; i < n; i++) {
        scratch[n % 2] = i; /* missing_private: error race writes 'scratch[0]' */
        y[i] = scratch[i % 2];
    }
}

CASE(in_place)
{
#pragma omp target teams distribute parallel for map(tofrom: y[0:n])
#pragma acc parallel loop gang num_gangs(4) copy(y[0:n])
    for (int i = 0; i < n - 1; i++)
        y[i] = y[i + 1] + 1; /* in_place: error race writes 'y[ */
}

CASE(missing_wait)
{
#pragma omp target teams distribute parallel for map(tofrom: y[0:n]) nowait /* omp missing_wait: warning unfinished-work with 'nowait' */
#pragma acc parallel loop copy(y[0:n]) async(3) /* acc missing_wait: warning unfinished-work on queue 3 */
    for (int i = 0; i < n; i++)
        y[i] = 2;
}

CASE(two_queues)
{
#pragma omp target data map(x[0:n], y[0:n])
#pragma acc data copy(x[0:n], y[0:n])
    {
#pragma omp target nowait
#pragma acc serial present(x[0:n]) async(1)
        x[5] = 2;
#pragma omp target nowait /* omp two_queues: warning queue-race reads 'x[5]' without waiting */
#pragma acc serial present(x[0:n], y[0:n]) async(2) /* acc two_queues: error queue-race on queue 2 reads 'x[5]' */
        y[0] = x[5];
#pragma omp taskwait
#pragma acc wait
    }
}

CASE(early_update)
{
#pragma omp target data map(y[0:n])
#pragma acc data copy(y[0:n])
    {
#pragma omp target nowait
#pragma acc serial present(y[0:n]) async(1)
        y[5] = 2;
#pragma omp target update from(y[0:n]) /* omp early_update: warning queue-race copies back 'y[5]' without waiting */
#pragma acc update self(y[0:n]) /* acc early_update: warning queue-race copies back 'y[5]' without waiting */
#pragma omp taskwait
#pragma acc wait
    }
}

CASE(freed_while_mapped)
{
#pragma omp target enter data map(to: x[0:n])
#pragma acc enter data copyin(x[0:n])
    /* It counts as a new block, and unlike one from malloc it is sure to have the old address.  */
    x = realloc(x, n * sizeof *x);
    x[0] = 2;
#pragma omp target map(to: x[0:n]) map(y[0:n])
#pragma acc serial copyin(x[0:n]) copy(y[0:n])
    y[0] = x[0]; /* freed_while_mapped: warning stale-data memory that has been freed */
}

CASE(host_access)
{
#ifdef _OPENACC
    volatile double *block = acc_malloc(8);
#else
    volatile double *block = omp_target_alloc(8, 0);
#endif
    *block = 1; /* host_access: error host-access allocates the 8 bytes */
}

CASE(host_overrun)
{
#pragma omp target map(tofrom: y[1:n]) /* omp host_overrun: error host-overrun runs 8 bytes past the end of the host's 1600-byte */
#pragma acc serial copy(y[1:n]) /* acc host_overrun: error host-overrun runs 8 bytes past the end of the host's 1600-byte */
    y[1] = 2;
}

CASE(overrun_into_another)
{
    double *first = x < y ? x : y;
#pragma omp target map(to: first[0:3 * n], x[0:n], y[0:n]) /* omp overrun_into_another: error host-overrun past the end */
#pragma acc serial copyin(first[0:3 * n], x[0:n], y[0:n]) /* acc overrun_into_another: error host-overrun past the end */
    x[0] = first[0] + y[0];
}

CASE(read_only)
{
    double *constants = (double *)limits;
#pragma omp target map(constants[0:2], y[0:n]) /* omp read_only: error host-overrun read-only */
#pragma acc serial copy(constants[0:2], y[0:n]) /* acc read_only: error host-overrun read-only */
    y[0] = constants[1];
}

CASE(half_back)
{
#pragma omp target enter data map(to: y[0:n])
#pragma acc enter data copyin(y[0:n])
#pragma omp target teams distribute parallel for
#pragma acc parallel loop present(y[0:n])
    for (int i = 0; i < n; i++)
        y[i] = 2;
#pragma omp target exit data map(from: y[0:n / 2]) /* omp half_back: warning lost-result 'y' are thrown away */
#pragma acc exit data copyout(y[0:n / 2]) /* acc half_back: warning lost-result 'y' are thrown away */
}

CASE(missing_barrier)
{
#pragma omp target parallel num_threads(4) map(x[0:n], y[0:n])
    {
#pragma omp for nowait
        for (int i = 0; i < n; i++)
            x[i] = i + 2; /* omp missing_barrier: error race writes 'x[ */
#pragma omp for
        for (int i = 0; i < n; i++)
            y[i] = x[n - 1 - i];
    }
}

CASE(lanes)
{
#pragma omp target simd map(y[0:n])
#pragma acc parallel loop vector copy(y[0:n])
    for (int i = 0; i < n - 1; i++)
        y[i + 1] = y[i] + 1; /* lanes lanes: error race lane 0 writes 'y[1]' while */
}

int main(int argc, char **argv)
{
    double *x = malloc(N * sizeof *x), *y = malloc(N * sizeof *y);
    for (int i = 0; i < N; i++)
        x[i] = y[i] = 1;
    /* Some cases end before their own kernel.  */
#pragma omp target map(y[0:1])
#pragma acc serial copy(y[0:1])
    y[0] = 1;
#define TRY(name) if (argc == 2 && !strcmp(argv[1], #name)) return name(N, x, y), 0
    TRY(missing_update_to); TRY(missing_update_from); TRY(to_for_tofrom); TRY(from_for_tofrom); TRY(alloc_for_to);
    TRY(undefined_moved); TRY(partial_from); TRY(short_section); TRY(short_asynchronous); TRY(short_member);
    TRY(already_present); TRY(overwritten); TRY(late_update); TRY(unmapped); TRY(shallow_copy); TRY(declared);
    TRY(extended); TRY(missing_reduction); TRY(missing_private); TRY(in_place); TRY(missing_wait); TRY(two_queues);
    TRY(early_update); TRY(freed_while_mapped); TRY(host_access); TRY(host_overrun); TRY(missing_barrier); TRY(lanes);
    TRY(overrun_into_another); TRY(read_only); TRY(half_back); TRY(unused_edge); TRY(used_edge); TRY(undefined_sum);
    return 2;
}
