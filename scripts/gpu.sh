# shellcheck shell=bash
# ggml for the GPU backends, and their tests. docs/backends.md says what users see of it.

ggml_build=9222
ggml_homes=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/reprise

# The folder of ggml's CMake package, for `configure`. Users may name their own.
ggml_DIR=${ggml_DIR:-}

# Prints the backend that suits this machine, if any. It loads no driver.
noticed_gpu() {
  if [[ $(uname -sm) == "Darwin arm64" ]]; then
    echo metal
  elif [[ -e /dev/nvidiactl || -e /proc/driver/nvidia || -e /usr/lib/wsl/lib/libcuda.so ]]; then
    echo cuda
  elif compgen -G '/dev/dri/renderD*' >/dev/null; then
    echo vulkan
  fi
}

# conda_arguments cuda|vulkan|peer. The "cpu" build has the Vulkan backend. That needs nothing else
# of conda's, and the package's dependencies are ten times its size; its programs do need them.
conda_arguments() {
  case $1 in
    cuda) echo "llama.cpp=$ggml_build=cuda*" ;;
    vulkan) echo "--no-deps llama.cpp=$ggml_build=cpu*" ;;
    peer) echo "llama.cpp=$ggml_build=cpu*" ;;
  esac
}

# install_from_conda cuda|vulkan|peer: into $ggml_homes/ggml-$1, or says how.
install_from_conda() {
  local folder=$ggml_homes/ggml-$1 tool wanted
  read -ra wanted <<<"$(conda_arguments "$1")"
  [[ $(cat "$folder/packages.txt" 2>/dev/null) != "${wanted[*]}" ]] || return 0
  for tool in micromamba mamba conda; do
    has "$tool" || continue
    say "installing ggml with $tool: ${wanted[*]}"
    rm -rf "$folder"
    "$tool" create -y -q -p "$folder" --override-channels -c conda-forge "${wanted[@]}" >&2 || break
    echo "${wanted[*]}" >"$folder/packages.txt"
    return
  done
  say "no ggml for $1: it needs micromamba or conda, and conda-forge's ${wanted[${#wanted[@]} - 1]}." \
    "Install micromamba and run this again, or set ggml_DIR to lib/cmake/ggml of ggml 0.12 or later"
  return 1
}

# get_ggml cuda|metal|vulkan: sets ggml_DIR, or says what to install and fails.
get_ggml() {
  [[ -z $ggml_DIR ]] || return 0
  if [[ $1 == metal ]]; then
    local prefix
    prefix=$(brew --prefix)/opt/ggml
    if [[ ! -d $prefix ]] && ! brew install ggml </dev/null >&2; then
      say "no ggml for metal; run: brew install ggml"
      return 1
    fi
    ggml_DIR=$prefix/lib/cmake/ggml
    return
  fi
  install_from_conda "$1" || return 1
  ggml_DIR=$ggml_homes/ggml-$1/lib/cmake/ggml
  if [[ $1 == vulkan ]] && has apt-get; then need vulkan; fi
}

# Without ggml the program still builds, and runs on the CPU.
prepare_gpu() {
  local kind
  kind=$(noticed_gpu)
  [[ -z $kind ]] || get_ggml "$kind" || say "the GPU stays unused until then"
}

# has_this_ggml BUILD
has_this_ggml() { [[ -z $ggml_DIR ]] || grep -qF "=$ggml_DIR" "$1/CMakeCache.txt"; }

prepare_gpu_tests() {
  prepare_gpu
  [[ $(uname) == Darwin ]] || get_ggml vulkan || true
}

# gpu_tests [full]: on Mesa's software GPU, whatever else the machine has.
gpu_tests() {
  if [[ -z $ggml_DIR || ! -e $ggml_DIR/../../libggml-vulkan.so ]] ||
    ! compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' >/dev/null; then
    say "left out, for lack of Mesa's lavapipe or of a ggml with Vulkan: tests/gpu"
    return
  fi
  REPRISE_TEST_FULL=${1:-} run_pytest "$build/venv" "$build" tests/gpu
  say "the GPU backends ran only on a software GPU; ./run check-gpu tries a real one"
}

# check_gpu BACKEND MODEL.gguf [OPTION OF tests/bench/gpu.py]...
check_gpu() {
  [[ ${1:-} =~ ^(cuda|metal|vulkan)$ && -f ${2:-} ]] ||
    fail "usage: ./run check-gpu cuda|metal|vulkan MODEL.gguf [--peer LLAMA-BENCH]"
  get_ggml "$1" || exit 1
  prepare_tests
  local peer=$ggml_DIR/../../../bin/llama-bench
  if [[ " $* " != *" --peer"* ]]; then
    if [[ $1 == metal ]]; then
      has llama-bench || brew install llama.cpp </dev/null >&2
      peer=$(command -v llama-bench)
    elif [[ $ggml_DIR == "$ggml_homes"/ggml-vulkan/* ]]; then
      install_from_conda peer || exit 1
      peer=$ggml_homes/ggml-peer/bin/llama-bench
    fi
  fi
  compile "$build" all
  REPRISE_TEST_FULL=full REPRISE_TEST_BACKEND=$1 run_pytest "$build/venv" "$build" tests/gpu
  "$build/venv/bin/python" "$root/tests/bench/gpu.py" --peer "$peer" "$@"
}
