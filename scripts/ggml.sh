# shellcheck shell=bash
# Getting a ggml that suits the machine's GPU. docs/backends.md says what users see of it.
#
# A recipe is one way to get it, as words: "conda FOLDER ARGUMENT..." for conda-forge's package, or
# "source FOLDER BACKEND [CUDACXX=FILE] [CMAKE OPTION]..." for the pinned source.

ggml_build=9222
ggml_homes=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/reprise

# The folder of ggml's CMake package, for `configure`. Users may name their own.
ggml_DIR=${ggml_DIR:-}
# Why the last recipe or backend could not be had, and what the user is to hear of that.
ggml_reason=
gpu_note=
# Whether a recipe that has failed before is tried again.
retries_ggml=false

# This one is for the build; the program would refuse it as an unknown setting.
asked_gpu=${REPRISE_GPU:-}
unset REPRISE_GPU

# A virtual machine's display has such a node too.
has_render_node() {
  local node
  for node in /dev/dri/renderD*; do
    [[ -e $node ]] || continue
    case $(readlink "/sys/class/drm/${node##*/}/device/driver") in
      */virtio* | */vmwgfx | */vboxvideo) ;;
      *) return 0 ;;
    esac
  done
  return 1
}

# Prints the backend that suits this machine, or none. It loads no driver.
noticed_gpu() {
  if [[ $(uname -sm) == "Darwin arm64" ]]; then
    echo metal
  elif [[ -e /dev/nvidiactl || -e /proc/driver/nvidia || -e /usr/lib/wsl/lib/libcuda.so ]]; then
    echo cuda
  elif has_render_node; then
    echo vulkan
  else
    echo none
  fi
}

conda_tool() { command -v micromamba || command -v mamba || command -v conda; }

# from_conda FOLDER ARGUMENT...
from_conda() {
  rm -rf "$1"
  "$(conda_tool)" create -y -q -p "$1" --override-channels -c conda-forge "${@:2}"
}

# keep_conda_licences FOLDER: conda leaves them in its cache, and our packages must carry them.
keep_conda_licences() {
  local record name cached
  for record in "$1"/conda-meta/{llama.cpp,libcublas}-[0-9]*.json; do
    [[ -f $record ]] || continue
    name=ggml
    [[ $record != */libcublas-* ]] || name=cuda
    cached=$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$record")/info/licenses
    [[ -d $cached && ! -d $1/share/licenses/$name ]] || continue
    mkdir -p "$1/share/licenses"
    cp -R "$cached" "$1/share/licenses/$name"
  done
}

# from_source FOLDER BACKEND [CUDACXX=FILE] [CMAKE OPTION]...
from_source() {
  local folder=$1 backend=$2 compiler=CUDACXX=
  shift 2
  if [[ ${1:-} == CUDACXX=* ]]; then compiler=$1 && shift; fi
  say "compiling ggml for $backend, once; REPRISE_GPU=none goes on without it"
  need ggml "ggml-$backend"
  # The portable build takes AVX2 for granted.
  if [[ $(uname -sm) == "Linux x86_64" ]] && ! grep -qw avx2 /proc/cpuinfo; then
    set -- "$@" -DGGML_NATIVE=ON
  fi
  env "$compiler" "CMAKE_BUILD_PARALLEL_LEVEL=$jobs" \
    "$root/scripts/ggml/build.sh" "$backend" "$folder" "$@"
}

# stamp_of RECIPE...: whatever, if it changes, makes another ggml.
stamp_of() {
  echo "${*:3}"
  [[ $1 == conda ]] ||
    grep -hv '^#' "$root/tests/requirements-llama.txt" "$root"/scripts/ggml/*.txt | cksum
}

# is_installed RECIPE...
is_installed() { [[ $(cat "$2/packages.txt" 2>/dev/null) == "$(stamp_of "$@")" ]]; }

# first_error LOG: or else its last line.
first_error() {
  grep -m 1 -E '(^|[ :])([Ee]rror|ERROR|critical)[ :]|Killed|No space left' "$1" || tail -n 1 "$1"
}

# install_ggml RECIPE...: or sets ggml_reason and fails. FOLDER.failed remembers a failure.
install_ggml() {
  local folder=$2 stamp status=0 what="conda-forge's ggml did not install"
  [[ $1 == conda ]] || what="ggml did not compile for $3"
  ! is_installed "$@" || return 0
  stamp=$(stamp_of "$@")
  if $retries_ggml || [[ $(cat "$folder.failed" 2>/dev/null) != "$stamp" ]]; then
    mkdir -p "${folder%/*}"
    rm -f "$folder.failed"
    [[ $1 != conda ]] || say "installing ggml from conda-forge: ${*:3}"
    # An interruption is no failure.
    trap 'exit 130' INT
    "from_$1" "${@:2}" </dev/null 2>&1 | tee "$folder.log" >&2 || status=$?
    trap - INT
    if ((status == 0)); then
      echo "$stamp" >"$folder/packages.txt"
      return
    fi
    echo "$stamp" >"$folder.failed"
  fi
  ggml_reason="$what ($(first_error "$folder.log")); see $folder.log, and ./run build tries again"
  return 1
}

# use_ggml RECIPE...: installs it if need be, and sets ggml_DIR.
use_ggml() {
  install_ggml "$@" || return 1
  [[ $1 != conda ]] || keep_conda_licences "$2"
  ggml_DIR=$2/lib/cmake/ggml
}

# add_recipe RECIPE...: to the caller's `recipes`, with tabs between the words.
add_recipe() {
  local IFS=$'\t'
  recipes+=("$*")
}

# The "cpu" build has the Vulkan backend. That needs nothing else of conda's, and the package's
# dependencies are ten times its size.
packaged_vulkan=(conda "$ggml_homes/ggml-vulkan" --no-deps "llama.cpp=$ggml_build=cpu*")

vulkan_recipes() {
  if conda_tool >/dev/null || is_installed "${packaged_vulkan[@]}"; then
    add_recipe "${packaged_vulkan[@]}"
  fi
  add_recipe source "$ggml_homes/ggml-vulkan-built" vulkan
}

# Homebrew has only the newest ggml, whichever that is.
metal_recipes() { add_recipe source "$ggml_homes/ggml-metal-built" metal; }

# own_nvcc DRIVER CAPABILITY: prints the machine's compiler, if its code would run on that card.
own_nvcc() {
  local nvcc
  nvcc=$(command -v nvcc) || nvcc=${CUDA_HOME:-/usr/local/cuda}/bin/nvcc
  case $("$nvcc" --version 2>/dev/null) in
    *"release 12."*) (($1 >= 525)) || return 1 ;;
    *"release 13."*) (($1 >= 580)) || return 1 ;;
    *) return 1 ;;
  esac
  "$nvcc" --list-gpu-code | grep -x "sm_$2" >/dev/null && echo "$nvcc"
}

# architectures LEAST CAPABILITY...: as machine code, since a driver cannot compile the PTX of a
# CUDA that is newer than itself.
architectures() {
  local capability list=
  for capability in "${@:2}"; do ((capability < $1)) || list+=";$capability-real"; done
  echo "-DCMAKE_CUDA_ARCHITECTURES=${list#;}"
}

# CUDA 13 needs driver 580 and compute capability 7.5. conda-forge's CUDA 12.9 has all cards from 5.0
# on, with kernels that are compressed in a way that drivers read from 550 on.
cuda_recipes() {
  local report cards driver oldest newest nvcc
  report=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>&1) || true
  read -ra cards < <(
    sed -n 's/^[0-9.]*, \([0-9]*\)\.\([0-9]\)$/\1\2/p' <<<"$report" | sort -nu | paste -sd ' ' -
  ) || true
  if ((${#cards[@]} == 0)); then
    has nvidia-smi || report="it is not installed"
    ggml_reason="nvidia-smi names no card (${report%%$'\n'*}); install or update NVIDIA's driver,"
    ggml_reason+=" restart after that, or give the container the GPU"
    return
  fi
  driver=$(sed -n 's/^\([0-9]*\)\.[0-9.]*, .*/\1/p' <<<"$report" | tail -n 1)
  oldest=${cards[0]} newest=${cards[${#cards[@]} - 1]}

  local packaged=(conda "$ggml_homes/ggml-cuda") built=(source "$ggml_homes/ggml-cuda-built" cuda)
  if conda_tool >/dev/null; then
    if ((driver >= 580 && oldest >= 75)); then
      add_recipe "${packaged[@]}" "llama.cpp=$ggml_build=cuda130*"
    elif ((driver >= 550 && newest >= 50)); then
      add_recipe "${packaged[@]}" "llama.cpp=$ggml_build=cuda129*"
    fi
  fi
  if ((driver >= 580 && newest >= 75)); then
    add_recipe "${built[@]}" "$(architectures 75 "${cards[@]}")"
  elif ((newest >= 50)) && nvcc=$(own_nvcc "$driver" "$newest"); then
    add_recipe "${built[@]}" "CUDACXX=$nvcc" "$(architectures 50 "${cards[@]}")"
  fi

  if ((newest < 50)); then
    ggml_reason="the card is too old for ggml's CUDA kernels"
  elif ((newest < 75)); then
    ggml_reason="this card needs CUDA 12: install its nvcc, or micromamba and driver 550 or later"
  else
    ggml_reason="NVIDIA's driver is $driver, and CUDA 13 needs 580: update it, or install CUDA 12's nvcc"
  fi
}

# get_ggml cuda|metal|vulkan: sets ggml_DIR, or sets ggml_reason and fails. What is installed stays
# in use, even if conda has come since.
get_ggml() {
  [[ -z $ggml_DIR ]] || return 0
  local recipes=() line recipe
  "$1_recipes"
  ((${#recipes[@]} > 0)) || return 1
  for line in "${recipes[@]}"; do
    IFS=$'\t' read -ra recipe <<<"$line"
    if is_installed "${recipe[@]}"; then recipes=("$line") && break; fi
  done
  for line in "${recipes[@]}"; do
    IFS=$'\t' read -ra recipe <<<"$line"
    if use_ggml "${recipe[@]}"; then return; fi
  done
  return 1
}

# A driver that was upgraded since the boot serves Vulkan no more than CUDA, and a container sees
# the host's driver even if it was given no card.
reaches_nvidia_card() {
  if has nvidia-smi; then nvidia-smi -L >/dev/null 2>&1; else has_render_node; fi
}

# Without ggml the program still builds, and runs on the CPU.
prepare_gpu() {
  local backend=${asked_gpu:-$(noticed_gpu)} no_cuda=
  [[ $backend =~ ^(cuda|metal|vulkan|none)$ ]] ||
    fail "REPRISE_GPU is \"$backend\"; it takes cuda, metal, vulkan or none"
  [[ $backend != none && -z $ggml_DIR ]] || return 0
  if [[ $backend == cuda ]]; then
    ! get_ggml cuda || return 0
    backend=vulkan no_cuda=$ggml_reason
    if ! reaches_nvidia_card; then
      gpu_note="the GPU stays unused: $no_cuda"
      return
    fi
  fi
  if ! get_ggml "$backend"; then
    gpu_note="the GPU stays unused: ${no_cuda:+$no_cuda. As for Vulkan, }$ggml_reason"
    return
  fi
  [[ -z $no_cuda ]] || gpu_note="the card gets Vulkan in place of CUDA: $no_cuda"
  [[ $backend != vulkan ]] || get_vulkan_driver
}

# It may ask for a password, so it is not repeated either.
get_vulkan_driver() {
  local failure=$ggml_homes/vulkan-driver.failed
  has apt-get || return 0
  if $retries_ggml; then rm -f "$failure"; fi
  if [[ ! -e $failure ]] && (need vulkan); then return; fi
  touch "$failure"
  gpu_note="the GPU may stay unused: apt could not install $(apt_packages vulkan), and ./run build"
  gpu_note+=" tries again${no_cuda:+. As for CUDA, $no_cuda}"
}

# After the compiler's output, where it is seen.
tell_of_gpu() { [[ -z $gpu_note ]] || say "$gpu_note"; }

# has_this_ggml BUILD. Packages keep their files' old times, so Ninja would miss an upgrade.
has_this_ggml() {
  local found copy=$1/ggml-config.found
  found=$(sed -n 's/^ggml_DIR:[A-Z]*=//p' "$1/CMakeCache.txt")
  [[ -z $ggml_DIR || $ggml_DIR -ef $found ]] || return 1
  [[ ! -e $copy && ! -e $found/ggml-config.cmake ]] || cmp -s "$found/ggml-config.cmake" "$copy"
}
