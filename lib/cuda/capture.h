/* Launches that a host captures into a graph. Private to lib/cuda.
 *
 * Programmatic dependent launch saves 0.7 us after a kernel that triggers it, as with
 * cudaTriggerProgrammaticLaunchCompletion(), and costs 0.2 us after one that does not. A capture
 * shows which kernel comes before, so there we can choose. */
#pragma once

#include "cuda/driver.h"

/* Whether the stream is being captured, by a driver whose graphs can have programmatic edges. */
bool ksi_capture_is_open(CUstream stream);

/* Whether the last thing captured is a kernel that is likely to trigger. */
bool ksi_capture_ends_in_trigger(CUstream stream);

/* To be called when a kernel of ours that triggers has just been captured. */
void ksi_capture_note_trigger(CUstream stream);
