#include "model/device.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"

typedef struct known_gpu {
    const char *name, *short_name;
    int32_t capability, sm_count, threads_per_sm, clock_mhz;
    int32_t shared_kib_per_sm, l2_mib, memory_gb_per_second;
} known_gpu;

/* Nominal figures, for stand-ins only: a GPU that is present is asked for its own. */
static const known_gpu known_gpus[] = {
    {"Tesla V100-SXM2-32GB", "V100", 70, 80, 2048, 1530, 96, 6, 900},
    {"Tesla T4", "T4", 75, 40, 1024, 1590, 64, 4, 320},
    {"NVIDIA GeForce RTX 2080 Ti", "RTX 2080 Ti", 75, 68, 1024, 1545, 64, 5, 616},
    {"NVIDIA A100-SXM4-80GB", "A100", 80, 108, 2048, 1410, 164, 40, 2039},
    {"NVIDIA A100-SXM4-40GB", "A100 40GB", 80, 108, 2048, 1410, 164, 40, 1555},
    {"NVIDIA A100-PCIE-40GB", "A100 PCIe", 80, 108, 2048, 1410, 164, 40, 1555},
    {"NVIDIA A100 80GB PCIe", "A100 PCIe 80GB", 80, 108, 2048, 1410, 164, 40, 1935},
    {"NVIDIA A800-SXM4-80GB", "A800", 80, 108, 2048, 1410, 164, 40, 2039},
    {"NVIDIA A800 80GB PCIe", "A800 PCIe", 80, 108, 2048, 1410, 164, 40, 1935},
    {"NVIDIA A30", "A30", 80, 56, 2048, 1440, 164, 24, 933},
    {"NVIDIA A40", "A40", 86, 84, 1536, 1740, 100, 6, 696},
    {"NVIDIA A10", "A10", 86, 72, 1536, 1695, 100, 6, 600},
    {"NVIDIA A10G", "A10G", 86, 80, 1536, 1710, 100, 6, 600},
    {"NVIDIA RTX A4000", "A4000", 86, 48, 1536, 1560, 100, 4, 448},
    {"NVIDIA RTX A6000", "A6000", 86, 84, 1536, 1800, 100, 6, 768},
    {"NVIDIA GeForce RTX 3090", "RTX 3090", 86, 82, 1536, 1695, 100, 6, 936},
    {"NVIDIA L4", "L4", 89, 58, 1536, 2040, 100, 48, 300},
    {"NVIDIA L20", "L20", 89, 92, 1536, 2520, 100, 96, 864},
    {"NVIDIA L40", "L40", 89, 142, 1536, 2490, 100, 96, 864},
    {"NVIDIA L40S", "L40S", 89, 142, 1536, 2520, 100, 96, 864},
    {"NVIDIA GeForce RTX 4090", "RTX 4090", 89, 128, 1536, 2520, 100, 72, 1008},
    {"NVIDIA H100 80GB HBM3", "H100", 90, 132, 2048, 1980, 228, 50, 3352},
    {"NVIDIA H100 PCIe", "H100 PCIe", 90, 114, 2048, 1755, 228, 50, 2039},
    {"NVIDIA H100 NVL", "H100 NVL", 90, 132, 2048, 1785, 228, 60, 3938},
    {"NVIDIA H800", "H800", 90, 132, 2048, 1980, 228, 50, 3352},
    {"NVIDIA H800 PCIe", "H800 PCIe", 90, 114, 2048, 1755, 228, 50, 2039},
    {"NVIDIA H20", "H20", 90, 78, 2048, 1980, 228, 60, 4023},
    {"NVIDIA H200", "H200", 90, 132, 2048, 1980, 228, 60, 4814},
    {"NVIDIA H200 NVL", "H200 NVL", 90, 132, 2048, 1785, 228, 60, 4814},
    {"NVIDIA GH200 480GB", "GH200", 90, 132, 2048, 1980, 228, 60, 4023},
    {"NVIDIA B200", "B200", 100, 148, 2048, 1965, 228, 126, 7672},
    {"NVIDIA GeForce RTX 5090", "RTX 5090", 120, 170, 1536, 2407, 100, 96, 1792},
};

/* As people and cloud providers call them, and the short name that each stands for. */
static const char *const aliases[][2] = {
    {"A100 80GB", "A100"}, {"A100 SXM", "A100"},  {"A100 SXM4", "A100"},      {"H100 80GB", "H100"},
    {"H100 SXM", "H100"},  {"H100 SXM5", "H100"}, {"H100 SXM5 80GB", "H100"}, {"H200 SXM", "H200"},
    {"A800 80GB", "A800"}, {"H800 SXM", "H800"},
};

/* Skips what tools spell differently: separators, and the names of vendors and brands. */
static const char *next_significant(const char *name, locale_t locale)
{
    static const char *const brands[] = {"nvidia", "geforce", "tesla"};
    while (*name && !isalnum_l((unsigned char)*name, locale) && (unsigned char)*name < 0x80)
        name++;
    for (size_t i = 0; i < KSI_COUNT(brands); i++) {
        if (strncasecmp_l(name, brands[i], strlen(brands[i]), locale) == 0) {
            name += strlen(brands[i]);
            name += strspn(name, " _-");
        }
    }
    return name;
}

int ksi_gpu_name_compare(const char *a, const char *b)
{
    if (strcmp(a, b) == 0)
        return 0;
    locale_t locale = ksi_c_locale();
    for (;; a++, b++) {
        a = next_significant(a, locale);
        b = next_significant(b, locale);
        int order = tolower_l((unsigned char)*a, locale) - tolower_l((unsigned char)*b, locale);
        if (order != 0 || *a == '\0')
            return order;
    }
}

ks_status ksi_device_create(const ks_device_info *info, ks_device **device)
{
    size_t length = strlen(info->name);
    if (length == 0 || length >= KSI_DEVICE_NAME_BYTES)
        return ksi_fail(KS_ERROR_ARGUMENT, "a GPU's name must have 1 to %d bytes",
                        KSI_DEVICE_NAME_BYTES - 1);
    ks_device *created = calloc(1, sizeof *created);
    if (!created)
        return ksi_out_of_memory();
    created->refs = 1;
    created->info = *info;
    created->info.name = memcpy(created->name, info->name, length + 1);
    *device = created;
    return KS_OK;
}

ks_status ksi_device_copy(const ks_device *device, bool allows_cublaslt, ks_device **copy)
{
    ks_device_info info = device->info;
    info.allows_cublaslt = allows_cublaslt;
    return ksi_device_create(&info, copy);
}

ks_status ks_device_allow_cublaslt(const ks_device *device, ks_device **allowing)
{
    KSI_REQUIRE_OUT(allowing);
    KSI_REQUIRE(device);
    return ksi_device_copy(device, true, allowing);
}

static ks_device_info describe(const known_gpu *gpu)
{
    int64_t reserved_kib = gpu->capability >= 80 ? 1 : 0; /* the driver's share of each block */
    return (ks_device_info){
        .name = gpu->name,
        .ordinal = -1,
        .capability = gpu->capability,
        .sm_count = gpu->sm_count,
        .threads_per_sm = gpu->threads_per_sm,
        .clock_mhz = gpu->clock_mhz,
        .shared_bytes_per_block = (gpu->shared_kib_per_sm - reserved_kib) << 10,
        .shared_bytes_per_sm = (int64_t)gpu->shared_kib_per_sm << 10,
        .l2_bytes = (int64_t)gpu->l2_mib << 20,
        .memory_bytes_per_second = gpu->memory_gb_per_second * 1e9,
    };
}

ks_status ks_device_from_name(const char *name, ks_device **device)
{
    KSI_REQUIRE_OUT(device);
    KSI_REQUIRE(name);
    for (size_t i = 0; i < KSI_COUNT(aliases); i++)
        if (ksi_gpu_name_compare(name, aliases[i][0]) == 0)
            name = aliases[i][1];
    ks_device_info info = {.name = name, .ordinal = -1};
    for (size_t i = 0; i < KSI_COUNT(known_gpus); i++)
        if (ksi_gpu_name_compare(name, known_gpus[i].name) == 0 ||
            ksi_gpu_name_compare(name, known_gpus[i].short_name) == 0)
            info = describe(&known_gpus[i]);
    return ksi_device_create(&info, device);
}

const char *ksi_gpu_short_name(size_t index)
{
    if (index < KSI_COUNT(known_gpus))
        return known_gpus[index].short_name;
    index -= KSI_COUNT(known_gpus);
    return index < KSI_COUNT(aliases) ? aliases[index][0] : NULL;
}

/* The capability counts before the SMs. */
static int64_t unlikeness(const known_gpu *gpu, int64_t capability, int64_t sm_count)
{
    return (llabs(gpu->capability - capability) << 32) + llabs(gpu->sm_count - sm_count);
}

bool ksi_device_guess(const ks_device *named, int32_t capability, int32_t sm_count,
                      ks_device *guess)
{
    const known_gpu *nearest = NULL;
    for (const known_gpu *gpu = known_gpus; gpu < known_gpus + KSI_COUNT(known_gpus); gpu++)
        if (gpu->capability / 10 == capability / 10 &&
            (!nearest ||
             unlikeness(gpu, capability, sm_count) < unlikeness(nearest, capability, sm_count)))
            nearest = gpu;
    if (!nearest)
        return false;
    *guess = (ks_device){.refs = 1, .info = describe(nearest)};
    guess->info.name = memcpy(guess->name, named->name, sizeof guess->name);
    guess->info.capability = capability;
    guess->info.sm_count = sm_count;
    guess->info.allows_cublaslt = named->info.allows_cublaslt;
    return true;
}

ks_status ks_device_host(ks_device **device)
{
    KSI_REQUIRE_OUT(device);
    char *processors;
    size_t size;
    KSI_TRY(ksi_read_file("/proc/cpuinfo", &processors, &size));

    char *line = strstr(processors, "model name");
    char *colon = line ? strchr(line, ':') : NULL;
    if (colon)
        colon[strcspn(colon, "\n")] = '\0';
    ks_device_info info = {.name = colon ? ksi_trim(colon + 1) : "CPU", .ordinal = -1};
    ks_status status = ksi_device_create(&info, device);
    free(processors);
    return status;
}

const ks_device_info *ks_device_get_info(const ks_device *device)
{
    return device ? &device->info : NULL;
}

void ks_device_release(ks_device *device)
{
    if (device && ksi_unref(&device->refs))
        free(device);
}
