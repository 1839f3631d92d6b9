/* Device memory for the GPU tests. The driver is opened at run time, so they build without it. A
 * call that fails, fails the test. */
#pragma once

#include "check.h"

/* Makes the first GPU's primary context current, or says why not and exits with 77, for "skipped".
 */
void device_open_or_skip(void);

void *device_allocate(size_t bytes);
void device_free(void *memory);
size_t device_free_bytes(void);

/* Waits for all streams. Gives false if a kernel has faulted. */
bool device_wait(void);

/* Streams that do not wait for the default one, and graphs of what is launched on one. */
ks_stream device_create_stream(void);
void device_destroy_stream(ks_stream stream);
void device_begin_capture(ks_stream stream);
void *device_end_capture(ks_stream stream);
void device_replay(void *graph); /* on the default stream */
void device_destroy_graph(void *graph);

/* These use the default stream, so a download waits for the launches on it, and meets their faults.
 */
void device_fill(void *to, unsigned char byte, size_t bytes);
void device_upload(void *to, const void *from, size_t bytes);
void device_download(void *to, const void *from, size_t bytes);
