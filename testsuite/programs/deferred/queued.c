/* An OpenACC queue sees temporaries as they were when it was given them, and arrays in its own order.  */
#include "check.h"
#include <openacc.h>
#include <string.h>

enum { N = 8 };

static __attribute__((noipa)) void overwrite_the_stack(void)
{
    volatile char junk[4 << 20];
    memset((char *)junk, -1, sizeof junk);
    __asm__ volatile("" : : "r"(junk) : "memory");
}

static void scalars_that_change(int *results)
{
    struct { double scale, offset; } settings;
    for (int i = 0; i < N; i++) {
        double offset = 10 * i;
        memset(&settings, i, sizeof settings);
#pragma acc parallel num_gangs(1) present(results[0:N]) copyin(settings) async(1)
        results[i] = offset + *(char *)&settings;
    }
#pragma acc update self(results[0:N]) wait(1)
    for (int i = 0; i < N; i++)
        CHECK(results[i] == 11 * i);
}

static void a_scalar_that_comes_back(void)
{
    int counter = 1;
#pragma acc parallel num_gangs(1) copy(counter) async(1)
    counter++;
    *(volatile int *)&counter = 50;
#pragma acc wait
    CHECK(*(volatile int *)&counter == 50);
}

/* The array is past the limit for other memory, and "unused" comes back to this frame.  */
static __attribute__((noipa)) void queue_from_a_frame(int *results, int i)
{
    char large[2 << 20];
    int unused = 0;
    memset(large, i, sizeof large);
#pragma acc parallel num_gangs(1) present(results[0:N]) copyin(large) copy(unused) async(1)
    results[i] = unused = large[sizeof large - 1];
}

static void frames_that_return(int *results)
{
    for (int i = 0; i < 2; i++) {
        queue_from_a_frame(results, i);
        overwrite_the_stack();
    }
#pragma acc update self(results[0:N]) wait(1)
    CHECK(results[0] == 0 && results[1] == 1);
}

static void a_buffer_that_is_filled_again(int *results)
{
    int *buffer = malloc(N * sizeof *buffer);
#pragma acc data create(buffer[0:N])
    {
        for (int i = 0; i < N; i++) {
            buffer[N - 1] = 100 + i;
#pragma acc update device(buffer[0:N]) async(1)
#pragma acc parallel num_gangs(1) present(results[0:N], buffer[0:N]) async(1)
            results[i] = buffer[N - 1];
        }
#pragma acc update self(results[0:N]) wait(1)
    }
    for (int i = 0; i < N; i++)
        CHECK(results[i] == 100 + i);
    free(buffer);
}

/* The data makes a round trip through the host, whose old contents must not be what goes back.  */
static void an_upload_after_a_download(int *results, int second_queue)
{
    results[0] = -1;
#pragma acc parallel num_gangs(1) present(results[0:N]) async(1)
    results[0] = 7;
#pragma acc update self(results[0:N]) async(1)
#pragma acc wait(1) async(second_queue)
#pragma acc update device(results[0:1]) async(second_queue)
#pragma acc parallel num_gangs(1) present(results[0:N]) async(second_queue)
    results[0]++;
#pragma acc update self(results[0:N]) wait
    CHECK(results[0] == 8);
}

int main(void)
{
    int *results = calloc(N, sizeof *results);
    CHECK(acc_get_device_type() != acc_device_host);
#pragma acc data copyin(results[0:N])
    {
        scalars_that_change(results);
        a_scalar_that_comes_back();
        frames_that_return(results);
        a_buffer_that_is_filled_again(results);
        an_upload_after_a_download(results, 1);
        an_upload_after_a_download(results, 2);
    }
    free(results);
}
