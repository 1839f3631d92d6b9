#!/usr/bin/env bash
# Sets up, builds, and runs the demo or the tests. On Debian and Ubuntu it installs what is missing.
set -euo pipefail
cd "$(dirname "$0")"

usage="usage: ./run.sh demo|test|set-up [MESON OPTION...]

  demo    with a GPU: tune, save, reopen, launch and check; without: select, compile and replay
  test    run every test; those that need a GPU are skipped where there is none
  set-up  only install what the tests and .ci/run need, and configure the build

The build goes to \$KS_BUILD_DIR, or to build/."

build=$(realpath --canonicalize-missing "${KS_BUILD_DIR:-build}")
meson=meson
missing=()

# need PACKAGE COMMAND...: notes the Debian package if the command fails.
need() {
    "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

install_missing() {
    ((${#missing[@]})) || return 0
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    if ! command -v apt-get >/dev/null || ! command -v "${apt[0]}" >/dev/null; then
        echo "run.sh: please install these, by their Debian names: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing ${missing[*]}"
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
    missing=()
}

pip_install() {
    if [[ ! -x .venv/bin/pip ]]; then
        need python3-venv python3 -c 'import ensurepip'
        install_missing
        python3 -m venv .venv
    fi
    .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"
}

set_up_build() {
    need build-essential c++ -fsyntax-only -x c++ -include cstdio /dev/null
    need ninja-build ninja --version
    need pkg-config pkg-config --version
    need python3 python3 -c 'import platform, shutil'
    need libjansson-dev pkg-config jansson
    need zlib1g-dev pkg-config zlib
    need meson meson --version
    install_missing
    if [[ $(meson --version) == 0.* ]]; then
        pip_install meson
        meson=$PWD/.venv/bin/meson
    fi
    if ! python3 lib/cuda/find_toolkit.py >/dev/null 2>&1; then
        echo "There is no CUDA toolkit here; installing NVIDIA's wheels into .venv"
        pip_install nvidia-cuda-{runtime,crt,nvrtc,cupti}==13.0.\*
    fi
}

set_up_tests() {
    need libcmocka-dev pkg-config cmocka
    need cmake cmake --version
    need git git --version
    need abigail-tools abidiff --version
    install_missing
    pip_install --requirement tests/python/requirements.txt
}

set_up_linters() {
    need clang-tidy clang-tidy --version
    need clang clang --version
    need libclang-rt-dev test -d "$(clang --print-runtime-dir 2>/dev/null)"
    install_missing
    pip_install clang-format==14.0.6 ruff==0.17.\* mypy==2.5.\* # other releases judge differently
}

# The tests of the report and of examples/slurm are skipped where these are absent.
set_up_optional_tests() {
    need chromium command -v chromium
    need slurm-wlm test -x /usr/sbin/slurmctld -a -x /usr/sbin/slurmd
    need munge test -x /usr/sbin/munged
    need iproute2 command -v ss
    install_missing
}

# configure MESON OPTION...
configure() {
    if [[ -f $build/build.ninja ]]; then
        (($# == 0)) || "$meson" configure "$build" "$@"
    else
        "$meson" setup "$build" "$@"
    fi
}

demo() {
    local results=$build/demo-results.json status=0
    ninja -C "$build" examples/reuse_results examples/choose_offline bindings/cli/kselect
    rm -f "$results"
    printf '\n== One process tunes a GEMM and a LayerNorm, and saves the results\n'
    "$build/examples/reuse_results" tune "$results" || status=$?
    if ((status == 77)); then
        printf '\n== With no GPU to tune on: choosing and compiling for an H200, from the shipped results\n'
        "$build/examples/choose_offline"
        printf '\n== The selector on recorded GEMM spaces: how near 12 benchmarks get to the optimum\n'
        "$build/bindings/cli/kselect" replay examples/experiments/recordings/gemm.jsonl.gz \
            --benchmarks 12 --profiles 4
        return
    fi
    ((status == 0))
    printf '\n== Another launches from that file without timing anything, and checks the answers\n'
    "$build/examples/reuse_results" run "$results"
}

run_tests() {
    local failed=0
    ninja -C "$build"
    "$meson" test -C "$build" --print-errorlogs || failed=1
    awk '/^\[  PASSED  \]/ { n += $4 } END { print n + 0, "cmocka tests passed" }' \
        "$build/meson-logs/testlog.txt"
    KS_BUILD_DIR=$build MESON=$meson .venv/bin/python -m pytest --quiet || failed=1
    return "$failed"
}

case ${1:-} in
demo)
    set_up_build
    configure "${@:2}"
    demo
    ;;
test)
    set_up_build
    set_up_tests
    configure -Dtests=enabled "${@:2}"
    run_tests
    ;;
set-up)
    set_up_build
    set_up_tests
    set_up_linters
    set_up_optional_tests
    configure -Dtests=enabled "${@:2}"
    ;;
-h | --help) echo "$usage" ;;
*)
    echo "$usage" >&2
    exit 2
    ;;
esac
