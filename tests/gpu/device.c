#include "device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_SKIPPED = 77 };

static void *driver;

static void *function(const char *name)
{
    void *found = dlsym(driver, name);
    if (!found)
        fail_test("the driver has no %s", name);
    return found;
}

/* Calls the driver's function of that name, which takes these types and gives a CUresult. */
#define CALL(name, types, ...)                                                                     \
    do {                                                                                           \
        int result = ((int(*) types)function(name))(__VA_ARGS__);                                  \
        if (result != 0)                                                                           \
            fail_test("%s gave error %d", name, result);                                           \
    } while (0)

void device_open_or_skip(void)
{
    ks_device *device;
    if (ks_device_open(0, &device) != KS_OK) {
        printf("skipped: %s\n", ks_last_error());
        exit(EXIT_SKIPPED);
    }
    ks_device_release(device);

    int handle;
    void *context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CALL("cuDeviceGet", (int *, int), &handle, 0);
    CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, handle);
    CALL("cuCtxSetCurrent", (void *), context);
}

void *device_allocate(size_t bytes)
{
    void *memory;
    CALL("cuMemAlloc_v2", (void **, size_t), &memory, bytes ? bytes : 1);
    return memory;
}

void device_free(void *memory)
{
    if (memory)
        CALL("cuMemFree_v2", (void *), memory);
}

size_t device_free_bytes(void)
{
    size_t unused, total;
    CALL("cuMemGetInfo_v2", (size_t *, size_t *), &unused, &total);
    return unused;
}

ks_stream device_create_stream(void)
{
    enum { NON_BLOCKING = 1 };
    ks_stream stream;
    CALL("cuStreamCreate", (ks_stream *, unsigned), &stream, NON_BLOCKING);
    return stream;
}

void device_destroy_stream(ks_stream stream)
{
    CALL("cuStreamDestroy_v2", (ks_stream), stream);
}

bool device_wait(void)
{
    return ((int (*)(void))function("cuCtxSynchronize"))() == 0;
}

void device_begin_capture(ks_stream stream)
{
    enum { STRICTEST_MODE = 0 };
    CALL("cuStreamBeginCapture_v2", (ks_stream, int), stream, STRICTEST_MODE);
}

void *device_end_capture(ks_stream stream)
{
    void *captured, *graph;
    CALL("cuStreamEndCapture", (ks_stream, void **), stream, &captured);
    CALL("cuGraphInstantiateWithFlags", (void **, void *, unsigned long long), &graph, captured, 0);
    CALL("cuGraphDestroy", (void *), captured);
    return graph;
}

void device_replay(void *graph)
{
    CALL("cuGraphLaunch", (void *, ks_stream), graph, NULL);
}

void device_destroy_graph(void *graph)
{
    CALL("cuGraphExecDestroy", (void *), graph);
}

void device_fill(void *to, unsigned char byte, size_t bytes)
{
    CALL("cuMemsetD8_v2", (void *, unsigned char, size_t), to, byte, bytes);
}

void device_upload(void *to, const void *from, size_t bytes)
{
    CALL("cuMemcpyHtoD_v2", (void *, const void *, size_t), to, from, bytes);
}

void device_download(void *to, const void *from, size_t bytes)
{
    CALL("cuMemcpyDtoH_v2", (void *, const void *, size_t), to, from, bytes);
}
