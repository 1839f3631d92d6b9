#!/bin/sh
# Runs the small cases of each family under each of compute-sanitizer's tools.
# Usage: tests/gpu/sanitize.sh [FOLDER OF THE TEST PROGRAMS]
#
# racecheck does not get small_block_scales_in_reused_stages, in which it reports the copy of a
# stage's scales against the reads of its previous ones. Those reads are followed by __syncwarp(),
# and then one lane arrives at the stage's barrier for its warp. The tool does not follow that
# order: with CUDA 13.0, its reports vanish if every lane arrives.
set -eu
programs=${1:-build/tests/gpu}
for name in layernorm layernorm_fp8 layernorm_backward gemm grouped_gemm; do
    program=$programs/test_$name
    "$program" 'small_*' # compiles the kernels, or exits with 77 where there is no GPU
    for tool in memcheck synccheck; do
        compute-sanitizer --tool "$tool" --error-exitcode 1 "$program" 'small_*'
    done
    compute-sanitizer --tool racecheck --error-exitcode 1 "$program" 'small_cases_*'
done
