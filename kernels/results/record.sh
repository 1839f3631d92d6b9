#!/usr/bin/env bash
# Measures the results that the library ships, on this machine's GPU. Fit the cost models first,
# since they pick the candidates. GPU is a short name, such as H100.
# Usage: kernels/results/record.sh GPU RESULTS-FILE [FAMILY...]
#
# With PLANS=FOLDER, plans that are there are used, and missing ones are left there. With
# ONLY_PLAN=1 as well, nothing is timed, so that can be done beforehand on any machine.
set -euo pipefail
here=$(dirname "$0")
workloads=$here/../../tests/bench/workloads
tools=${KS_BUILD_DIR:-$here/../../build}/kernels/fitting
gpu=${1:?usage: record.sh GPU RESULTS-FILE [FAMILY...]}
results=${2:?usage: record.sh GPU RESULTS-FILE [FAMILY...]}
shift 2
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
plans=${PLANS:-$scratch}
mkdir -p "$plans"

# Binaries, candidates for each problem, the most seconds, and the benchmarks that join the grid.
declare -A budgets=(
    [gemm]="1400 24 120 gemm gemm_fused"
    [grouped_gemm]="70 12 10"
    [layernorm]="260 20 14 layernorm"
    [layernorm_backward]="170 14 7"
)
(($#)) || set -- "${!budgets[@]}"

status=0
for family; do
    read -r binaries candidates seconds benchmarks <<<"${budgets[$family]}"
    files=("$here/${family}_grid.csv")
    for name in $benchmarks; do
        files+=("$workloads/$name.csv")
    done
    plan=$plans/$family.results.plan
    if [[ ! -s $plan ]]; then
        "$tools/plan" "$family" "$gpu" "$binaries" "$candidates" 0 "${files[@]}" >"$scratch/new"
        mv "$scratch/new" "$plan"
    fi
    [[ -n ${ONLY_PLAN:-} ]] || "$tools/store" "$family" "$seconds" "$results" <"$plan" || status=1
done
exit $status
