/* A decision as callers see it, with its explanation. */
#include <stdlib.h>

#include "cuda/compiler.h"
#include "runtime/choose.h"

struct ks_choice {
    ks_choice_info info;
    ks_config config;
    ksi_record_index *records;
};

const char *ks_origin_name(ks_origin origin)
{
    static const char *const names[] = {
        [KS_ORIGIN_EXACT] = "exact",         [KS_ORIGIN_NEIGHBOR] = "neighbor",
        [KS_ORIGIN_OTHER_GPU] = "other_gpu", [KS_ORIGIN_MODEL] = "model",
        [KS_ORIGIN_DEFAULT] = "default",     [KS_ORIGIN_CALLER] = "caller",
    };
    return KSI_NAME(names, origin);
}

ks_status ksi_choice_create(const ksi_decision *decision, const ksi_record_index *records,
                            int32_t driver_version, int32_t nvrtc_version, ks_choice **choice)
{
    ks_choice *made = *choice = calloc(1, sizeof *made);
    if (!made)
        return ksi_out_of_memory();
    made->config = decision->config;
    ksi_retain(made->config.family);
    made->info = (ks_choice_info){.config = &made->config,
                                  .workspace_bytes = decision->workspace_bytes,
                                  .record_time_us = decision->record_time_us,
                                  .origin = decision->origin};
    const ksi_record *record = decision->record;
    if (record) {
        made->records = ksi_index_retain(records);
        made->info.record_problem = &record->problem;
        made->info.record_gpu = record->gpu;
        made->info.record_source = record->source;
        made->info.record_method = record->method.name;
        made->info.stale = ksi_record_staleness(record, driver_version, nvrtc_version);
    }
    return KS_OK;
}

ks_status ks_results_choose(const ks_results *results, const ks_device *device,
                            const ks_problem *problem, size_t workspace_bytes, ks_choice **choice)
{
    KSI_REQUIRE_OUT(choice);
    KSI_REQUIRE(results);
    KSI_REQUIRE(device);
    KSI_REQUIRE(problem);
    ksi_record_index *records;
    KSI_TRY(ksi_results_index(results, problem->family, device, &records));
    ks_device room;
    device = ksi_index_describe(records, device, &room);
    ksi_decision decision;
    ks_status status = ksi_choose(records, device, problem, workspace_bytes, &decision);
    if (status == KS_OK) {
        /* A stand-in is in another machine, whose compiler is not known. */
        bool compiles_here = device->info.ordinal >= 0 && decision.record;
        status = ksi_choice_create(&decision, records, device->info.driver_version,
                                   compiles_here ? ksi_nvrtc_version(device->info.capability) : 0,
                                   choice);
    }
    ksi_index_release(records);
    return status;
}

const ks_choice_info *ks_choice_get_info(const ks_choice *choice)
{
    return choice ? &choice->info : NULL;
}

void ks_choice_release(ks_choice *choice)
{
    if (!choice)
        return;
    ksi_index_release(choice->records);
    ks_family_release((ks_family *)choice->config.family);
    free(choice);
}
