/* Tells our description from T1's. */
#include "families/custom/description_file.h"
#include "families/custom/t1.h"

ks_status ks_description_load(const char *path, ks_description **description)
{
    KSI_REQUIRE_OUT(description);
    KSI_REQUIRE(path);
    json_t *json;
    KSI_TRY(ksi_json_load(path, &json));
    ksi_description_file file = {.path = path};
    bool is_t1 =
        json_object_get(json, "ConfigurationSpace") || json_object_get(json, "KernelSpecification");
    ks_status status = is_t1 ? ksi_read_t1(&file, json) : ksi_read_description(&file, json);
    json_decref(json);

    /* For the messages of ks_family_create(). */
    if (status == KS_OK &&
        json_object_set_new(file.description->json, "path", json_string_nocheck(path)) != 0)
        status = ksi_out_of_memory();
    if (status != KS_OK) {
        ks_description_release(file.description);
        return ksi_fail_in(status == KS_ERROR_ARGUMENT ? KS_ERROR_FORMAT : status, "%s", path);
    }
    *description = file.description;
    return KS_OK;
}
