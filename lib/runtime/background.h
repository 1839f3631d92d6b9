/* One thread, started on first need, that serves the requests of launches that cannot wait. */
#pragma once

#include "runtime/launch.h"

typedef struct ksi_background ksi_background;
typedef ks_status ksi_background_fn(ks_context *context, const ksi_request *requests, size_t count);

/* NULL if out of memory. */
ksi_background *ksi_background_create(ksi_background_fn *work, ks_context *context);

ks_status ksi_background_add(ksi_background *background, const ksi_request *request);

/* Returns once it is idle, with its latest failure unless an earlier wait has returned that. */
ks_status ksi_background_wait(ksi_background *background);

/* Waits for the work in hand, and drops the rest. */
void ksi_background_destroy(ksi_background *background);
