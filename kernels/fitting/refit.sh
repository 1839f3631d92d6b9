#!/usr/bin/env bash
# Fits the cost models to the times in data/, or in the trial logs given, rewrites their constants
# (lib/families/**/fitted.inc) and prints cross-validated scores. It needs no GPU.
# Usage: kernels/fitting/refit.sh [LOG...]
set -euo pipefail
here=$(dirname "$0")
build=${KS_BUILD_DIR:-$here/../../build}
(($#)) || set -- "$here"/data/*.jsonl.gz
ninja -C "$build" kernels/fitting/refit >&2
"$build/kernels/fitting/refit" "$here/../../lib" "$@"
