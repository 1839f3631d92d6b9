#!/bin/sh
# Runs the small cases of each family under each of compute-sanitizer's tools.
# Usage: tests/gpu/sanitize.sh [FOLDER OF THE TEST PROGRAMS]
set -eu
programs=${1:-build/tests/gpu}
for name in layernorm layernorm_fp8 layernorm_backward gemm grouped_gemm; do
    program=$programs/test_$name
    "$program" 'small_*' # compiles the kernels, or exits with 77 where there is no GPU
    for tool in memcheck racecheck synccheck; do
        compute-sanitizer --tool "$tool" --error-exitcode 1 "$program" 'small_*'
    done
done
