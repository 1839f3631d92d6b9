/* Both requests name a problem and a configuration.
 *
 * VERIFY is followed by two BLOBs for each argument, its bytes before and after the launch. The
 * first is empty if the host has those bytes in its description, and the second if they did not
 * change. The answer is DONE, with the verdict as its number.
 *
 * GENERATE is answered with FAILED, or with DONE and the geometry, and then a BLOB each for the
 * entry and the source. */
#include "signals/worker_callbacks.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "families/custom/family.h"
#include "model/config.h"
#include "model/problem.h"

enum { BLOB_SECONDS = 120 }; /* for what the worker is already sending */

json_t *ksi_list_callbacks(const ks_family *family)
{
    const ksi_callbacks *callbacks = &ksi_custom(family)->callbacks;
    return json_pack("{sb sb}", "verify", callbacks->verify != NULL, "generate",
                     callbacks->generate != NULL);
}

static ks_status send_request(int socket, ksi_message_kind kind, const ks_problem *problem,
                              const ks_config *config)
{
    return ksi_send_json(socket, kind, 0,
                         json_pack("{so so}", "problem", ksi_problem_to_json(problem), "config",
                                   ksi_config_to_json(config)));
}

static ks_status send_arguments(int socket, const ks_problem *problem, const void *const *before,
                                const void *const *after)
{
    ksi_test test = {0};
    KSI_TRY(problem->family->ops->test(problem, &test));
    for (size_t i = 0; i < test.buffer_count; i++) {
        size_t size = (size_t)test.buffers[i].count * ksi_dtype_size(test.buffers[i].dtype);
        bool has_changed = size > 0 && memcmp(before[i], after[i], size) != 0;
        KSI_TRY(ksi_send(socket, KSI_MESSAGE_BLOB, 0, before[i], test.buffers[i].data ? 0 : size));
        KSI_TRY(ksi_send(socket, KSI_MESSAGE_BLOB, 0, after[i], has_changed ? size : 0));
    }
    return KS_OK;
}

static bool forward_verify(void *user, const ks_problem *problem, const ks_config *config,
                           const void *const *before, const void *const *after)
{
    ksi_host_link *link = user;
    pthread_mutex_lock(&link->sending);
    bool is_sent = send_request(link->socket, KSI_MESSAGE_VERIFY, problem, config) == KS_OK &&
                   send_arguments(link->socket, problem, before, after) == KS_OK;
    pthread_mutex_unlock(&link->sending);

    ksi_message verdict;
    if (!is_sent || ksi_receive(link->socket, INFINITY, NULL, &verdict) != KS_OK)
        return false;
    free(verdict.bytes);
    return verdict.number != 0;
}

static ks_status receive_geometry(int socket, ks_kernel_instance *instance)
{
    ksi_message message;
    json_t *json;
    KSI_TRY(ksi_receive(socket, INFINITY, NULL, &message));
    ks_status status = ksi_message_json(&message, &json);
    free(message.bytes);
    for (size_t axis = 0; axis < 3; axis++) {
        instance->block[axis] = json_integer_value(json_array_get(json, axis));
        instance->grid[axis] = json_integer_value(json_array_get(json, 3 + axis));
    }
    instance->shared_bytes = json_integer_value(json_array_get(json, 6));
    json_decref(json);
    return status;
}

/* Replaces *kept, with NULL if the BLOB's number says that there is no text. */
static ks_status receive_text(int socket, char **kept)
{
    ksi_message message;
    KSI_TRY(ksi_receive(socket, INFINITY, NULL, &message));
    free(*kept);
    *kept = message.number ? message.bytes : NULL;
    if (!*kept)
        free(message.bytes);
    return KS_OK;
}

static ks_status forward_generate(void *user, const ks_problem *problem, const ks_config *config,
                                  ks_kernel_instance *instance)
{
    ksi_host_link *link = user;
    pthread_mutex_lock(&link->sending);
    ks_status status = send_request(link->socket, KSI_MESSAGE_GENERATE, problem, config);
    pthread_mutex_unlock(&link->sending);
    KSI_TRY(status);
    KSI_TRY(receive_geometry(link->socket, instance));
    KSI_TRY(receive_text(link->socket, &link->entry));
    KSI_TRY(receive_text(link->socket, &link->source));
    instance->entry = link->entry;
    instance->source = link->source;
    return KS_OK;
}

ksi_callbacks ksi_forward_callbacks(ksi_host_link *link, const json_t *list)
{
    return (ksi_callbacks){
        .verify = json_is_true(json_object_get(list, "verify")) ? forward_verify : NULL,
        .generate = json_is_true(json_object_get(list, "generate")) ? forward_generate : NULL,
        .verify_user = link,
        .generate_user = link,
    };
}

static ks_status verify_received(int socket, const ks_problem *problem, const ks_config *config,
                                 ksi_message (*blobs)[2])
{
    ksi_test test = {0};
    KSI_TRY(problem->family->ops->test(problem, &test));
    const void *before[KSI_MAX_ARGUMENTS], *after[KSI_MAX_ARGUMENTS];
    for (size_t i = 0; i < test.buffer_count; i++) {
        KSI_TRY(ksi_receive(socket, ksi_now() + BLOB_SECONDS, NULL, &blobs[i][0]));
        KSI_TRY(ksi_receive(socket, ksi_now() + BLOB_SECONDS, NULL, &blobs[i][1]));
        before[i] = blobs[i][0].size ? blobs[i][0].bytes : test.buffers[i].data;
        after[i] = blobs[i][1].size ? blobs[i][1].bytes : before[i];
    }
    bool is_right = test.verify(test.user, problem, config, before, after);
    return ksi_send(socket, KSI_MESSAGE_DONE, is_right, NULL, 0);
}

static ks_status answer_verify(int socket, const ks_problem *problem, const ks_config *config)
{
    ksi_message blobs[KSI_MAX_ARGUMENTS][2] = {0};
    ks_status status = verify_received(socket, problem, config, blobs);
    for (size_t i = 0; i < KSI_MAX_ARGUMENTS; i++) {
        free(blobs[i][0].bytes);
        free(blobs[i][1].bytes);
    }
    return status;
}

static ks_status send_text(int socket, const char *text)
{
    return ksi_send(socket, KSI_MESSAGE_BLOB, text != NULL, text, text ? strlen(text) : 0);
}

static ks_status answer_generate(int socket, const ks_problem *problem, const ks_config *config)
{
    ks_kernel_instance instance;
    ks_status status = ksi_custom_call_generator(problem, config, &instance);
    if (status != KS_OK)
        return ksi_send_failure(socket, status);
    json_int_t n[7] = {[6] = instance.shared_bytes};
    for (size_t axis = 0; axis < 3; axis++) {
        n[axis] = instance.block[axis];
        n[3 + axis] = instance.grid[axis];
    }
    KSI_TRY(ksi_send_json(socket, KSI_MESSAGE_DONE, 0,
                          json_pack("[III III I]", n[0], n[1], n[2], n[3], n[4], n[5], n[6])));
    KSI_TRY(send_text(socket, instance.entry));
    return send_text(socket, instance.source);
}

ks_status ksi_answer_callback(int socket, const ks_family *family, const ksi_message *request)
{
    json_t *json;
    KSI_TRY(ksi_message_json(request, &json));
    ks_problem problem;
    ks_config config;
    ks_status status = ksi_problem_from_json(family, json_object_get(json, "problem"), &problem);
    if (status == KS_OK)
        status = ksi_config_from_json(family, json_object_get(json, "config"), &config);
    json_decref(json);
    KSI_TRY(status);
    return request->kind == KSI_MESSAGE_VERIFY ? answer_verify(socket, &problem, &config)
                                               : answer_generate(socket, &problem, &config);
}
