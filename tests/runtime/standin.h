/* A stand-in for libcuda.so.1 with two H100s. It refuses what the real driver would, counts calls,
 * and fails on request. No kernel runs, so every candidate passes its check and all times are made
 * up. */
#pragma once

#include <cuda.h>

/* Lets `skipped` more calls of that function succeed, then fails one. NULL fails none. */
void standin_fail(const char *function, int skipped, CUresult result);

/* Fails every call of that function, until the next standin_fail(). */
void standin_keep_failing(const char *function, CUresult result);

/* Of one function, or with NULL of all. */
long standin_calls(const char *function);

/* Where this thread's latest launch went, and what it ran. */
CUcontext standin_launch_context(void);
CUfunction standin_launch_function(void);

/* Modules, memory, events, graphs and references to primary contexts that have not been given back.
 */
long standin_resources(void);
