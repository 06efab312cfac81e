# shellcheck shell=bash
# The tests of the GPU backends.

# Without a card, the quick tests take only a ggml that needs no compiling.
prepare_gpu_tests() {
  prepare_gpu
  [[ $(uname) != Darwin ]] || return 0
  if [[ -z $ggml_DIR ]] && conda_tool >/dev/null; then
    use_ggml "${packaged_vulkan[@]}" || say "$ggml_reason"
  fi
  if has_vulkan_ggml && has apt-get; then need vulkan; fi
}

has_vulkan_ggml() { [[ -n $ggml_DIR && -e $ggml_DIR/../../libggml-vulkan.so ]]; }

# gpu_tests [full]: on Mesa's software GPU, whatever else the machine has.
gpu_tests() {
  if ! has_vulkan_ggml || ! compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' >/dev/null; then
    leave_out "for lack of Mesa's lavapipe or of a ggml with Vulkan: tests/gpu"
    return
  fi
  REPRISE_TEST_FULL=${1:-} run_pytest "$build/venv" "$build" tests/gpu
  say "the GPU backends ran only on a software GPU; ./run check-gpu tries a real one"
}

test_gpu() {
  prepare_tests
  gpu_tests full
}

# switch_ggml FOLDER: only what includes ggml is compiled again.
switch_ggml() {
  ggml_DIR=$1
  configure "$build"
  compile "$build" all
}

# conda-forge's package is the oldest ggml that we support, and the pinned source is the newest.
# Without either before, the build keeps this one, for the tests of the packages.
test_newest_ggml() {
  if ! has apt-get; then
    leave_out "for lack of apt: tests/gpu on the newest ggml"
    return
  fi
  prepare_tests
  local before=$ggml_DIR retries_ggml=true
  need vulkan
  use_ggml source "$oracles/ggml-newest" vulkan "-DCMAKE_CXX_FLAGS_RELEASE=-O0 -DNDEBUG" ||
    fail "$ggml_reason"
  switch_ggml "$ggml_DIR"
  gpu_tests full
  [[ -z $before ]] || switch_ggml "$before"
}

# find_peer: sets `peer` to a llama-bench, of the same ggml if there is one.
find_peer() {
  peer=$ggml_DIR/../../../bin/llama-bench
  if [[ $ggml_DIR == "$ggml_homes"/ggml-vulkan/* ]]; then
    # The package's programs do need its dependencies.
    install_ggml conda "$ggml_homes/ggml-peer" "llama.cpp=$ggml_build=cpu*" || fail "$ggml_reason"
    peer=$ggml_homes/ggml-peer/bin/llama-bench
  elif [[ ! -x $peer ]]; then
    if ! has llama-bench && [[ $(uname) == Darwin ]]; then brew install llama.cpp </dev/null >&2; fi
    peer=$(command -v llama-bench) || fail "there is no llama-bench here; name one with --peer"
  fi
}

# check_gpu BACKEND MODEL.gguf [OPTION OF tests/bench/gpu.py]...
check_gpu() {
  [[ ${1:-} =~ ^(cuda|metal|vulkan)$ && -f ${2:-} ]] ||
    fail "usage: ./run check-gpu cuda|metal|vulkan MODEL.gguf [--peer LLAMA-BENCH]"
  local peer=llama-bench retries_ggml=true
  need program
  get_ggml "$1" || fail "no ggml for $1: $ggml_reason"
  [[ " $* " == *" --peer"* ]] || find_peer
  prepare_tests
  REPRISE_TEST_FULL=full REPRISE_TEST_BACKEND=$1 run_pytest "$build/venv" "$build" tests/gpu
  "$build/venv/bin/python" "$root/tests/bench/gpu.py" --peer "$peer" "$@"
}
