/* The HIP functions that interop objects use.  The thread's device starts as one that does not exist.  */
#include <stdio.h>

static int current = 9, context, stream;

int hipGetDevice(int *device)
{
    *device = current;
    return 0;
}

int hipSetDevice(int device)
{
    current = device;
    return 0;
}

int hipCtxGetCurrent(void **handle)
{
    *handle = &context;
    return current != 0;
}

int hipStreamCreate(void **handle)
{
    *handle = &stream;
    return current != 0;
}

int hipStreamSynchronize(void *handle)
{
    puts("synchronize");
    return handle != &stream || current != 9;
}

int hipStreamDestroy(void *handle)
{
    puts("destroy");
    return handle != &stream;
}
