/* Lets a worker call the callbacks of its host's family, which stay in the host. The worker needs
 * no restriction callback, since it is only asked about legal configurations. */
#pragma once

#include <pthread.h>

#include "families/custom/description.h"
#include "signals/worker_channel.h"

/* The worker's end of the socket. */
typedef struct ksi_host_link {
    int socket;
    pthread_mutex_t sending; /* the compiler's threads send their log too */
    char *source, *entry;    /* the generator's last answer; free them at the end */
} ksi_host_link;

/* In the host: which callbacks a family made from a description has. NULL if out of memory. */
json_t *ksi_list_callbacks(const ks_family *family);

/* In the worker: callbacks that stand in for those. */
ksi_callbacks ksi_forward_callbacks(ksi_host_link *link, const json_t *list);

/* In the host: answers a VERIFY or a GENERATE. */
ks_status ksi_answer_callback(int socket, const ks_family *family, const ksi_message *request);
