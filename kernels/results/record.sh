#!/usr/bin/env bash
# Measures the results that the library ships, on this machine's GPU, in a few minutes.
# Usage: kernels/results/record.sh RESULTS-FILE [KSELECT-TUNE-OPTION...]
set -euo pipefail
here=$(dirname "$0")
workloads=$here/../../tests/bench/workloads
kselect=${KSELECT:-$here/../../build/bindings/cli/kselect}
options=(--results "$@")

# tune FAMILY WORKLOAD BENCHMARKS-PER-PROBLEM SAMPLES
tune() {
    local problems=$(($(wc -l <"$2") - 1))
    "$kselect" tune "$1" --workload "$2" --benchmarks $(($3 * problems)) --samples "$4" "${options[@]}"
}

tune gemm "$workloads/gemm.csv" 80 5
tune gemm "$workloads/gemm_fused.csv" 24 5
tune gemm "$workloads/gemm_fp32.csv" 16 3
tune gemm "$here/gemm_grid.csv" 30 3
tune layernorm "$workloads/layernorm.csv" 80 5
tune layernorm "$here/layernorm_grid.csv" 30 3
