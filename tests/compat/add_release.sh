#!/usr/bin/env bash
# Writes a release's folder from a build that has debugging information and the examples.
# Usage: tests/compat/add_release.sh BUILD RELEASE
#
# Write RELEASE/program.c first, with the calls that are new, and list the release in meson.build.
set -euo pipefail
build=$(realpath "$1")
kselect=$build/bindings/cli/kselect
cd "$(dirname "$0")/$2"

PYTHONPATH=../../../bindings/python python3 ../surface.py "$build" .

# The samples: a real tuning run on this machine's processor, and an experiment that replays it.
rm -rf results.json trials.jsonl run
cp ../1.0/{experiment.json,workload.csv} .
"$build/examples/transpose" results.json trials.jsonl
"$kselect" run experiment.json --out run

# The last shipped record of each built-in family that has any.
for family in gemm grouped_gemm layernorm layernorm_backward; do
    "$kselect" results export --format json --family $family |
        python3 -c 'import json, sys; file = json.load(sys.stdin)
json.dump(file | {"records": file["records"][-1:]}, sys.stdout)' >shipped.json
    "$kselect" results merge shipped.json --into results.json
done
rm shipped.json
find . -name '*.lock' -delete
