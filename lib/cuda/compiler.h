/* Turns builds into binaries: from memory, from the disk cache, or with NVRTC. Needs no GPU.
 * Threads may share a compiler. All who ask for one build with the same cache directories share one
 * compile and one binary, even through different compilers. */
#pragma once

#include <stdatomic.h>

#include "model/launch.h"

typedef struct ksi_compiler ksi_compiler;

/* Immutable, and lives as long as its compiler. */
typedef struct ksi_binary {
    const void *image;
    size_t size;
    const char *entries[KSI_MAX_STEPS];                  /* as the linker names them */
    uint64_t code_hash;                                  /* equal for equal machine code */
    int32_t registers, spill_bytes, static_shared_bytes; /* of the main kernel */
    int32_t argument_count;                              /* likewise; -1 if unknown */
    int32_t nvrtc_version;
    double compile_seconds;
} ksi_binary;

/* The size of its machine code. */
size_t ksi_binary_code_bytes(const ksi_binary *binary);

/* The first three as in ks_context_options. */
typedef struct ksi_compiler_options {
    const char *cache_dir;
    const char *read_only_cache_dir;
    int64_t cache_limit_bytes;
    int64_t threads; /* 0: one per core */
} ksi_compiler_options;

ks_status ksi_compiler_create(const ksi_compiler_options *options, ksi_compiler **compiler);

/* Returns at once: compiles that no other compiler wants are abandoned. */
void ksi_compiler_destroy(ksi_compiler *compiler);

/* Equal for builds that give the same binary. */
uint64_t ksi_build_key(const ksi_build *build, int32_t capability);

/* Starts on a build in the background, unless it is done or under way. Copies what it needs. */
ks_status ksi_compiler_start(ksi_compiler *compiler, const ksi_build *build, int32_t capability);

/* Waits for a build, starting it if need be. KS_ERROR_NOT_READY once `deadline` (as ksi_now()) has
 * passed or *cancelled (may be NULL) is set. A failed compile is remembered. */
ks_status ksi_compiler_get(ksi_compiler *compiler, const ksi_build *build, int32_t capability,
                           double deadline, const atomic_bool *cancelled,
                           const ksi_binary **binary);

/* How many of the builds that it has started are queued or being compiled. */
int64_t ksi_compiler_unfinished(const ksi_compiler *compiler);

void ksi_compiler_counts(const ksi_compiler *compiler, int64_t *compiles, int64_t *disk_hits);

/* Of the NVRTC that compiles for that GPU, which this loads: 13000 for 13.0, or 0 if there is none.
 */
int32_t ksi_nvrtc_version(int32_t capability);
