#!/usr/bin/env bash
# Prints the tables of docs/performance.md. Needs a GPU and cuBLASLt, and a python3 with PyTorch,
# Triton and Matplotlib. Usage: tests/bench/kernels.sh BUILD-FOLDER OUTPUT-FOLDER
set -euo pipefail
here=$(realpath "$(dirname "$0")")
build=$1 output=$2
gemm=$build/tests/bench/bench_gemm
export PYTHONPATH=$here/../../bindings/python KS_LIBRARY=$build/lib/libkernelselect.so.1
portable=kernel=portable,tile_m=128,tile_n=256,swap=false,stages=3,cluster_m=1,cluster_n=1,band=8
mkdir -p "$output"

"$gemm" "$here/workloads/gemm.csv" --csv "$output/gemm.csv"
"$gemm" "$here/workloads/gemm_fused.csv"
"$gemm" "$here/workloads/gemm_fp32.csv"
"$gemm" "$here/workloads/gemm_portable.csv" --config $portable
python3 "$here/layernorm.py" --csv "$output/layernorm.csv"
python3 "$here/layernorm.py" "$here/workloads/layernorm_fp8.csv"
python3 "$here/layernorm_backward.py"
python3 "$here/untuned.py" --workload "$output/untuned.csv"
"$gemm" "$output/untuned.csv"
python3 "$here/plot.py" "$output/gemm.csv" "$output/layernorm.csv" "$output/speed.svg"
