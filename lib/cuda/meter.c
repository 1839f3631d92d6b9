#include "cuda/meter.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/contexts.h"
#include "cuda/libraries.h"

/* NVML comes with the driver, but its header not with every toolkit. These are from its ABI. */
typedef struct nvmlDevice_st *nvml_device;
typedef int nvml_gauge_fn(nvml_device device, int which, unsigned *value);
enum { NVML_SUCCESS = 0, NVML_TEMPERATURE_GPU = 0, NVML_CLOCK_SM = 1, NVML_CLOCK_MEM = 2 };

struct ksi_meter {
    int (*init)(void);
    int (*shutdown)(void);
    const char *(*error_string)(int result);
    int (*find_by_uuid)(const char *uuid, nvml_device *device);
    int (*millijoules)(nvml_device device, unsigned long long *energy);
    nvml_gauge_fn *temperature, *clock;

    bool initialized;
    nvml_device device;
};

static ks_status check(const ksi_meter *meter, int result)
{
    if (result == NVML_SUCCESS)
        return KS_OK;
    return ksi_fail(KS_ERROR_UNAVAILABLE, "NVML says \"%s\"", meter->error_string(result));
}

static ks_status resolve(ksi_meter *meter)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "%s", dlerror());
    KSI_TRY(ksi_library_symbol(library, "nvmlInit_v2", &meter->init));
    KSI_TRY(ksi_library_symbol(library, "nvmlShutdown", &meter->shutdown));
    KSI_TRY(ksi_library_symbol(library, "nvmlErrorString", &meter->error_string));
    KSI_TRY(ksi_library_symbol(library, "nvmlDeviceGetHandleByUUID", &meter->find_by_uuid));
    KSI_TRY(
        ksi_library_symbol(library, "nvmlDeviceGetTotalEnergyConsumption", &meter->millijoules));
    KSI_TRY(ksi_library_symbol(library, "nvmlDeviceGetTemperature", &meter->temperature));
    return ksi_library_symbol(library, "nvmlDeviceGetClockInfo", &meter->clock);
}

/* By UUID, since NVML numbers GPUs in its own way and ignores CUDA_VISIBLE_DEVICES. */
static ks_status find_device(ksi_meter *meter, const ksi_gpu *gpu)
{
    CUuuid uuid;
    KSI_TRY(ksi_driver_open_for_measuring());
    KSI_TRY(KSI_CU(DeviceGetUuid, &uuid, gpu->handle));
    char text[48] = "GPU", *end = text + 3;
    for (size_t i = 0; i < sizeof uuid.bytes; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += snprintf(end, 4, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return check(meter, meter->find_by_uuid(text, &meter->device));
}

static ks_status connect_meter(ksi_meter *meter, const ksi_gpu *gpu)
{
    KSI_TRY(resolve(meter));
    KSI_TRY(check(meter, meter->init()));
    meter->initialized = true;
    KSI_TRY(find_device(meter, gpu));
    double joules;
    return ksi_meter_joules(meter, &joules);
}

ks_status ksi_meter_open(const ksi_gpu *gpu, ksi_meter **meter)
{
    *meter = calloc(1, sizeof **meter);
    if (!*meter)
        return ksi_out_of_memory();
    ks_status status = connect_meter(*meter, gpu);
    if (status == KS_OK)
        return KS_OK;
    ksi_meter_close(*meter);
    *meter = NULL;
    return ksi_fail_in(status, "energy cannot be measured on %s", gpu->device->name);
}

void ksi_meter_close(ksi_meter *meter)
{
    if (meter && meter->initialized)
        meter->shutdown(); /* reference-counted, so the host can go on using NVML */
    free(meter);
}

ks_status ksi_meter_joules(const ksi_meter *meter, double *joules)
{
    unsigned long long millijoules;
    KSI_TRY(check(meter, meter->millijoules(meter->device, &millijoules)));
    *joules = 1e-3 * (double)millijoules;
    return KS_OK;
}

static double read_gauge(const ksi_meter *meter, nvml_gauge_fn *gauge, int which)
{
    unsigned value;
    return gauge(meter->device, which, &value) == NVML_SUCCESS ? (double)value : NAN;
}

ksi_gauges ksi_meter_gauges(const ksi_meter *meter)
{
    return (ksi_gauges){
        .temperature_c = read_gauge(meter, meter->temperature, NVML_TEMPERATURE_GPU),
        .sm_clock_mhz = read_gauge(meter, meter->clock, NVML_CLOCK_SM),
        .memory_clock_mhz = read_gauge(meter, meter->clock, NVML_CLOCK_MEM),
    };
}
