#!/usr/bin/env bash
# Prints the tables of docs/performance.md. Needs a GPU and cuBLASLt, and a python3 with PyTorch,
# Triton, Matplotlib and nvidia-ml-py. Usage: tests/bench/kernels.sh BUILD-FOLDER OUTPUT-FOLDER
set -euo pipefail
here=$(realpath "$(dirname "$0")")
build=$1 output=$2
gemm=$build/tests/bench/bench_gemm
export PYTHONPATH=$here/../../bindings/python KS_LIBRARY=$build/lib/libkernelselect.so.1
mkdir -p "$output"

"$gemm" "$here/workloads/gemm.csv" --csv "$output/gemm.csv"
"$gemm" "$here/workloads/gemm_models.csv" --tune 12 --cublaslt --csv "$output/gemm_models.csv"
python3 "$here/random_gemms.py" 120 2 >"$output/random.csv"
"$gemm" "$output/random.csv"
"$gemm" "$here/workloads/gemm_fused.csv"
"$gemm" "$here/workloads/gemm_fp32.csv"
"$gemm" "$here/workloads/gemm_thin.csv"
"$gemm" "$here/workloads/gemm_portable.csv" --portable
python3 "$here/gemm_fp8.py" --tune 12
python3 "$here/power_limit.py"
python3 "$here/gemm_gated.py" --tune 12
python3 "$here/grouped_gemm.py" --tune 12
python3 "$here/layernorm.py" --csv "$output/layernorm.csv"
python3 "$here/layernorm.py" "$here/workloads/layernorm_fp8.csv"
python3 "$here/layernorm_backward.py"
python3 "$here/untuned.py" layernorm
python3 "$here/untuned.py" layernorm_backward
python3 "$here/plot.py" "$output/gemm_models.csv" "$output/speed.svg"
