/* The same work as some cases of openmp.c, straight on the CUDA driver: nothing is allocated in a
   step, small data is pinned, and the kernel has no OpenMP runtime to start.  */
#include "bench.h"

#include "cuda/driver.h"

enum { ARRAYS = 8, BLOCK = 256 };

/* Each of the first COUNT threads adds one to the int at CELL + STRIDE * its number.  */
static const char ptx[] = ".version 6.0\n.target sm_52\n.address_size 64\n"
                          ".visible .entry add (.param .u64 cell, .param .u32 stride, .param .u32 count)\n"
                          "{\n"
                          ".reg .u64 %cell, %offset;\n"
                          ".reg .u32 %stride, %count, %block, %size, %thread, %old;\n"
                          ".reg .pred %idle;\n"
                          "ld.param.u64 %cell, [cell];\n"
                          "ld.param.u32 %stride, [stride];\n"
                          "ld.param.u32 %count, [count];\n"
                          "mov.u32 %block, %ctaid.x;\n"
                          "mov.u32 %size, %ntid.x;\n"
                          "mov.u32 %thread, %tid.x;\n"
                          "mad.lo.u32 %thread, %block, %size, %thread;\n"
                          "setp.ge.u32 %idle, %thread, %count;\n"
                          "@%idle ret;\n"
                          "mul.wide.u32 %offset, %thread, %stride;\n"
                          "add.u64 %cell, %cell, %offset;\n"
                          "atom.add.u32 %old, [%cell], 1;\n"
                          "ret;\n"
                          "}\n";

static CUfunction kernel;
static CUdeviceptr on_device;
static char *on_host;
static bool is_pinned;

static void launch(unsigned stride, unsigned count)
{
    void *parameters[] = {&on_device, &stride, &count};
    unsigned blocks = count ? (count + BLOCK - 1) / BLOCK : 1;
    CUDA_CHECK(cuLaunchKernel(kernel, blocks, 1, 1, BLOCK, 1, 1, 0, NULL, parameters, NULL));
}

static bool allocate(size_t bytes, bool pinned)
{
    if ((is_pinned = pinned))
        CUDA_CHECK(cuMemHostAlloc((void **)&on_host, bytes, 0));
    else
        CHECK((on_host = malloc(bytes)));
    memset(on_host, 0, bytes);
    CUDA_CHECK(cuMemAlloc(&on_device, bytes));
    return true;
}

static bool prepare_cell(void)
{
    return allocate(sizeof(int), true);
}

static bool prepare_arrays(void)
{
    return allocate(ARRAYS * size, false);
}

static bool prepare_pageable(void)
{
    return allocate(size, false);
}

static bool prepare_pinned(void)
{
    return allocate(size, true);
}

static void release(void)
{
    CUDA_CHECK(cuMemFree(on_device));
    if (is_pinned)
        CUDA_CHECK(cuMemFreeHost(on_host));
    else
        free(on_host);
}

static void empty(void)
{
    launch(0, 0);
    CUDA_CHECK(cuCtxSynchronize());
}

static void add_to_cell(void)
{
    CUDA_CHECK(cuMemcpyHtoDAsync(on_device, on_host, sizeof(int), NULL));
    launch(0, size);
    CUDA_CHECK(cuMemcpyDtoHAsync(on_host, on_device, sizeof(int), NULL));
    CUDA_CHECK(cuCtxSynchronize());
}

static void finish_cell(void)
{
    CHECK(*(int *)on_host == steps * size);
    release();
}

static void map_arrays(void)
{
    for (size_t at = 0; at < ARRAYS * size; at += size)
        CUDA_CHECK(cuMemcpyHtoD(on_device + at, on_host + at, size));
    launch(size, ARRAYS);
    for (size_t at = 0; at < ARRAYS * size; at += size)
        CUDA_CHECK(cuMemcpyDtoH(on_host + at, on_device + at, size));
}

static void finish_arrays(void)
{
    for (size_t at = 0; at < ARRAYS * size; at += size)
        CHECK(*(int *)(on_host + at) == steps);
    release();
}

static void upload(void)
{
    CUDA_CHECK(cuMemcpyHtoD(on_device, on_host, size));
}

static void download(void)
{
    CUDA_CHECK(cuMemcpyDtoH(on_host, on_device, size));
}

int main(int argc, char **argv)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    cuda_load();
    CUDA_CHECK(cuInit(0));
    CUDA_CHECK(cuDeviceGet(&device, 0));
    CUDA_CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CUDA_CHECK(cuCtxSetCurrent(context));
    CUDA_CHECK(cuModuleLoadData(&module, ptx));
    CUDA_CHECK(cuModuleGetFunction(&kernel, module, "add"));
    empty();

    static const struct bench_case cases[] = {
        {"empty", NULL, empty, NULL},
        {"scalar", prepare_cell, add_to_cell, finish_cell},
        {"reduction", prepare_cell, add_to_cell, finish_cell},
        {"arrays", prepare_arrays, map_arrays, finish_arrays},
        {"upload", prepare_pageable, upload, release},
        {"download", prepare_pageable, download, release},
        {"pinned-upload", prepare_pinned, upload, release},
        {"pinned-download", prepare_pinned, download, release},
        {NULL},
    };
    return run_cases(argc, argv, cases);
}
