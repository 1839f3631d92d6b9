#!/usr/bin/env bash
# Times what the cost models are fitted on, on this machine's GPU, in a few minutes with 16 cores.
# Usage: kernels/fitting/record.sh GPU [FAMILY[.KERNEL[-KIND]]...]
#
# GPU is a short name, such as H100. The times go to data/FAMILY-GPU.jsonl.gz, or under $DATA.
# KIND is a further set of problems for a kernel; the budgets below list them.
# SERIES=N draws other problems, and adds a file FAMILY-GPU-N.jsonl.gz.
# With PLANS=FOLDER, plans that are there are used, and missing ones are left there. With
# ONLY_PLAN=1 as well, nothing is timed, so that can be done beforehand on any machine.
set -euo pipefail
here=$(dirname "$0")
tools=${KS_BUILD_DIR:-$here/../../build}/kernels/fitting
data=${DATA:-$here/data}
gpu=${1:?usage: record.sh GPU [FAMILY[.KERNEL[-KIND]]...]}
shift
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
plans=${PLANS:-$scratch}
mkdir -p "$data" "$plans"

# Problems, binaries, the most seconds, and the promising and the random timings of each problem.
declare -A budgets=(
    [gemm.hopper]="800 1500 100 24 3"
    [gemm.hopper-fused]="800 1900 150 24 2"
    [gemm.portable]="140 480 16"
    [gemm.vector]="140 440 9"
    [gemm.vector-fused]="160 240 12 20 4"
    [grouped_gemm.hopper]="100 130 25 14 2"
    [grouped_gemm.portable]="16 50 2"
    [layernorm]="480 700 40 36 6"
    [layernorm_backward]="420 600 50 36 5"
)
(($#)) || set -- "${!budgets[@]}"

status=0
for family; do
    read -r problems binaries seconds promising random <<<"${budgets[$family]}"
    plan=$plans/$family.plan
    if [[ ! -s $plan ]]; then
        python3 "$here/problems.py" "$family" "$problems" "${SERIES:-0}" >"$scratch/problems.csv"
        "$tools/plan" "${family%-*}" "$gpu" "$binaries" "${promising:-30}" "${random:-10}" \
            "$scratch/problems.csv" >"$scratch/new"
        mv "$scratch/new" "$plan"
    fi
    [[ -z ${ONLY_PLAN:-} ]] || continue
    "$tools/measure" "${family%.*}" "$seconds" "$scratch/$family.jsonl" <"$plan" || status=1
    [[ ! -s $scratch/$family.jsonl ]] ||
        gzip --best --no-name <"$scratch/$family.jsonl" >"$data/$family-${gpu,,}${SERIES:+-$SERIES}.jsonl.gz"
done
exit $status
