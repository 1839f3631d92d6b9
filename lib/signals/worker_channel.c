#include "signals/worker_channel.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/numbers.h"
#include "model/config.h"

enum { POLL_MILLISECONDS = 20 }; /* how soon a deadline or a cancellation is noticed */

/* Changes with the protocol. */
#define MAGIC UINT64_C(0x326b726f77736b00)

typedef struct header {
    uint64_t magic;
    uint32_t kind;
    int32_t number;
    uint64_t size;
} header;

static ks_status send_all(int socket, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return ksi_fail_errno("write to", "the worker's socket");
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return KS_OK;
}

ks_status ksi_send(int socket, ksi_message_kind kind, int32_t number, const void *bytes,
                   size_t size)
{
    KSI_TRY(send_all(socket, &(header){MAGIC, kind, number, size}, sizeof(header)));
    return send_all(socket, bytes, size);
}

ks_status ksi_send_json(int socket, ksi_message_kind kind, int32_t number, json_t *json)
{
    ksi_text text = {0};
    ksi_json_dump(&text, json, JSON_COMPACT);
    json_decref(json);
    ks_status status =
        text.failed ? ksi_out_of_memory() : ksi_send(socket, kind, number, text.data, text.length);
    free(text.data);
    return status;
}

ks_status ksi_send_failure(int socket, ks_status status)
{
    return ksi_send(socket, KSI_MESSAGE_FAILED, status, ks_last_error(), strlen(ks_last_error()));
}

static ks_status receive_all(int socket, double deadline, const atomic_bool *cancelled, void *bytes,
                             size_t size)
{
    for (size_t done = 0; done < size;) {
        bool waits_forever = deadline == INFINITY && !cancelled;
        struct pollfd wanted = {.fd = socket, .events = POLLIN};
        if (poll(&wanted, 1, waits_forever ? -1 : POLL_MILLISECONDS) <= 0) {
            if (ksi_now() > deadline || (cancelled && *cancelled))
                return ksi_fail(KS_ERROR_NOT_READY, "the worker did not answer in time");
            continue;
        }
        ssize_t received = recv(socket, (char *)bytes + done, size - done, 0);
        if (received == 0)
            return ksi_fail(KS_ERROR_IO, "the worker's socket was closed");
        if (received < 0 && errno != EINTR)
            return ksi_fail_errno("read from", "the worker's socket");
        done += received < 0 ? 0 : (size_t)received;
    }
    return KS_OK;
}

ks_status ksi_receive(int socket, double deadline, const atomic_bool *cancelled,
                      ksi_message *message)
{
    header head = {0};
    *message = (ksi_message){0};
    KSI_TRY(receive_all(socket, deadline, cancelled, &head, sizeof head));
    if (head.magic != MAGIC || head.size >= PTRDIFF_MAX)
        return ksi_fail(KS_ERROR_FORMAT, "the host and the worker are of different versions");
    char *bytes = malloc(head.size + 1);
    if (!bytes)
        return ksi_out_of_memory();
    bytes[head.size] = '\0';
    ks_status status = receive_all(socket, deadline, cancelled, bytes, head.size);
    if (status == KS_OK)
        *message = (ksi_message){(ksi_message_kind)head.kind, head.number, head.size, bytes};
    else
        free(bytes);
    return status;
}

ks_status ksi_message_json(const ksi_message *message, json_t **json)
{
    *json = NULL;
    if (message->kind == KSI_MESSAGE_FAILED && message->number != KS_OK)
        return ksi_fail((ks_status)message->number, "%s", message->bytes);
    return ksi_json_parse(message->bytes, message->size, "a worker's message", json);
}

/* As in a trial log, and with what a log has no use for. */
static json_t *trial_to_message(const ks_trial *trial)
{
    json_t *json = ksi_trial_to_json(trial), *samples = json_array();
    for (size_t i = 0; i < trial->sample_count; i++)
        json_array_append_new(samples, json_real(trial->samples_us[i]));
    ksi_json_put(&json, "samples_us", samples);
    ksi_json_put(&json, "lost_a_signal", json_boolean(trial->lost_a_signal));
    if (trial->reference_config.family)
        ksi_json_put(&json, "reference_config", ksi_config_to_json(&trial->reference_config));
    return json;
}

static ks_status read_extras(const json_t *json, ks_trial *trial)
{
    const json_t *samples = json_object_get(json, "samples_us");
    trial->samples_us = calloc(json_array_size(samples) + 1, sizeof *trial->samples_us);
    if (!trial->samples_us)
        return ksi_out_of_memory();
    for (size_t i = 0; i < json_array_size(samples); i++)
        trial->samples_us[trial->sample_count++] = json_number_value(json_array_get(samples, i));
    trial->lost_a_signal = json_is_true(json_object_get(json, "lost_a_signal"));
    const json_t *reference = json_object_get(json, "reference_config");
    return reference
               ? ksi_config_from_json(trial->problem.family, reference, &trial->reference_config)
               : KS_OK;
}

ks_status ksi_trial_from_message(const ks_family *family, const json_t *json, ks_trial **trial)
{
    KSI_TRY(ksi_trial_from_json(family, json, trial));
    ks_status status = read_extras(json, *trial);
    if (status != KS_OK) {
        ks_trial_release(*trial);
        *trial = NULL;
    }
    return status;
}

json_t *ksi_trials_to_json(ks_trial *const *trials, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(list, trial_to_message(trials[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    json_t *json = json_object();
    ksi_json_put(&json, "trials", list);
    return json;
}

ks_status ksi_trials_update(ks_trial *const *trials, size_t count, const json_t *json)
{
    for (size_t i = 0; i < count; i++) {
        ks_trial *fresh;
        KSI_TRY(ksi_trial_from_message(trials[i]->problem.family,
                                       json_array_get(json_object_get(json, "trials"), i), &fresh));
        ks_trial old = *trials[i];
        *trials[i] = *fresh;
        *fresh = old;
        ks_trial_release(fresh);
    }
    return KS_OK;
}
