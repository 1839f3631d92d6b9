#include "results/record.h"

int ksi_method_compare(const ksi_method *a, const ksi_method *b)
{
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = strcmp(a->objective ? a->objective : "", b->objective ? b->objective : "");
    return order ? order : a->maximize - b->maximize;
}

bool ksi_record_is_of(const ksi_record *record, const ks_device *device)
{
    int32_t sm_count = device->info.sm_count;
    return (record->sm_count == sm_count || record->sm_count == 0 || sm_count == 0) &&
           ksi_gpu_name_compare(record->gpu, device->name) == 0;
}

const char *ksi_record_staleness(const ksi_record *record, int32_t driver_version,
                                 int32_t nvrtc_version)
{
    const ksi_method *then = &record->method;
    uint64_t source_hash = record->problem.family->source_hash;
    if (source_hash && record->source_hash && source_hash != record->source_hash)
        return "the kernel's source has changed";
    if (driver_version && then->driver_version && driver_version != then->driver_version)
        return "the driver has changed";
    if (nvrtc_version && then->nvrtc_version && nvrtc_version != then->nvrtc_version)
        return "NVRTC has changed";
    return NULL;
}
