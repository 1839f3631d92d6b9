#include "results/record.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "model/provenance.h"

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

static size_t common_prefix(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && tolower((unsigned char)a[length]) == tolower((unsigned char)b[length]))
        length++;
    return length;
}

float ksi_gpu_dissimilarity(const ksi_record *record, const ks_device *device)
{
    ks_device_info other = {.capability = record->capability, .sm_count = record->sm_count};
    ks_device *known; /* other tools' files name the GPU, and no more */
    if (other.capability == 0 && ks_device_from_name(record->gpu, &known) == KS_OK) {
        other = known->info;
        ks_device_release(known);
    }
    const ks_device_info *own = &device->info;
    float apart = 0.01F / (float)(1 + common_prefix(record->gpu, device->name));
    if (other.capability == 0 || own->capability == 0)
        return apart + 10;
    apart += (float)abs(other.capability / 10 - own->capability / 10);
    apart += 0.02F * (float)abs(other.capability - own->capability);
    if (other.sm_count > 0 && own->sm_count > 0)
        apart += 0.1F * fminf(fabsf(log2f((float)other.sm_count / (float)own->sm_count)), 1);
    return apart;
}

const char *ksi_record_staleness(const ksi_record *record, int32_t driver_version,
                                 int32_t nvrtc_version)
{
    const ksi_method *then = &record->method;
    if (ksi_config_is_stale(&record->leaders[0].config, record->source_hash))
        return "the kernel's source has changed";
    if (driver_version && then->driver_version && driver_version != then->driver_version)
        return "the driver has changed";
    if (nvrtc_version && then->nvrtc_version && nvrtc_version != then->nvrtc_version)
        return "NVRTC has changed";
    return NULL;
}
