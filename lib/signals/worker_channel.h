/* What a host and its worker say to each other, over a stream socket.
 *
 * The host sends a request, and the worker answers with one DONE or FAILED. On the way it may send
 * LOG at any time, STARTED when a candidate's time limit begins to run, BEFORE or AFTER for the
 * host's observers, and VERIFY or GENERATE for its callbacks. The host answers those four in turn.
 */
#pragma once

#include <stdatomic.h>

#include "signals/source.h"

enum { KSI_WORKER_DESCRIPTOR = 3 };

typedef enum ksi_message_kind {
    KSI_MESSAGE_OPEN = 1, /* the family, the device and the options; then `number` BLOBs */
    KSI_MESSAGE_BLOB,
    KSI_MESSAGE_COMPILE,
    KSI_MESSAGE_BENCHMARK,
    KSI_MESSAGE_RACE,
    KSI_MESSAGE_PROFILE,
    KSI_MESSAGE_RELEASE_COUNTERS,
    KSI_MESSAGE_DONE,
    KSI_MESSAGE_FAILED, /* text; `number` is the status */
    KSI_MESSAGE_LOG,    /* text; `number` is the level */
    KSI_MESSAGE_STARTED,
    KSI_MESSAGE_BEFORE, /* `number` is the trial's index in the request */
    KSI_MESSAGE_AFTER,
    KSI_MESSAGE_VERIFY, /* see worker_callbacks.c */
    KSI_MESSAGE_GENERATE,
} ksi_message_kind;

typedef struct ksi_message {
    ksi_message_kind kind;
    int32_t number;
    size_t size;
    char *bytes; /* with a NUL after them; free() them */
} ksi_message;

/* These give KS_ERROR_IO if the other side is gone. Sending JSON takes it over. */
ks_status ksi_send(int socket, ksi_message_kind kind, int32_t number, const void *bytes,
                   size_t size);
ks_status ksi_send_json(int socket, ksi_message_kind kind, int32_t number, json_t *json);
ks_status ksi_send_failure(int socket, ks_status status);

/* KS_ERROR_NOT_READY once `deadline` has passed, or *cancelled (may be NULL) is set. */
ks_status ksi_receive(int socket, double deadline, const atomic_bool *cancelled,
                      ksi_message *message);

/* The message's JSON; but a FAILED gives its status and text. */
ks_status ksi_message_json(const ksi_message *message, json_t **json);

/* An object with the member "trials". NULL if out of memory. */
json_t *ksi_trials_to_json(ks_trial *const *trials, size_t count);

/* Reads an item of that member. */
ks_status ksi_trial_from_message(const ks_family *family, const json_t *json, ks_trial **trial);

/* Gives the trials the findings that such an object holds. */
ks_status ksi_trials_update(ks_trial *const *trials, size_t count, const json_t *json);

/* ks_worker_serve(), over any source. */
ks_status ksi_worker_serve(int socket, ksi_source_create_fn *create);
