/* Mistakes that a real driver often forgives.  With `right', the same code without the mistake.

   usage: mistakes wrong-context|missing-wait [right]  */
#include "check.h"
#include "cuda/driver.h"
#include <string.h>

static const char empty_ptx[] = ".version 6.0\n.target sm_52\n.address_size 64\n.visible .entry empty() { ret; }\n";

static void launch(int right)
{
    CUcontext other;
    CUmodule module;
    CUfunction kernel;
    CUDA_CHECK(cuModuleLoadData(&module, empty_ptx));
    CUDA_CHECK(cuModuleGetFunction(&kernel, module, "empty"));
    if (!right)
        CUDA_CHECK(cuCtxCreate(&other, 0, 0));
    CUDA_CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    CUDA_CHECK(cuCtxSynchronize());
}

static void copy(int right)
{
    CUstream stream;
    CUdeviceptr device;
    int answer = 42, *pinned;
    CUDA_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA_CHECK(cuMemAlloc(&device, sizeof answer));
    CUDA_CHECK(cuMemHostAlloc((void **)&pinned, sizeof *pinned, 0));
    CUDA_CHECK(cuMemcpyHtoD(device, &answer, sizeof answer));
    CUDA_CHECK(cuCtxSynchronize());
    *pinned = 0;
    CUDA_CHECK(cuMemcpyDtoHAsync(pinned, device, sizeof answer, stream));
    if (right)
        CUDA_CHECK(cuStreamSynchronize(stream));
    CHECK(*pinned == answer);
}

int main(int argc, char **argv)
{
    CUcontext context;
    CHECK(argc >= 2);
    cuda_load();
    CUDA_CHECK(cuInit(0));
    CUDA_CHECK(cuCtxCreate(&context, 0, 0));
    (strcmp(argv[1], "wrong-context") ? copy : launch)(argc > 2);
}
