# shellcheck shell=bash
# Configuring and compiling.

# One job for each core, while each can have 1.5 GiB.
job_count() {
  local cores bytes file limit
  if [[ $(uname) == Darwin ]]; then
    cores=$(sysctl -n hw.ncpu)
    bytes=$(sysctl -n hw.memsize)
  else
    cores=$(nproc)
    bytes=$(($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) * 1024))
    for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
      limit=$(cat "$file" 2>/dev/null) || continue
      if [[ $limit != max ]] && ((limit < bytes)); then bytes=$limit; fi
    done
  fi
  local fit=$((bytes / (1536 << 20)))
  echo $((fit < 1 ? 1 : fit < cores ? fit : cores))
}

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}

# configure FOLDER [CMAKE OPTION]...
configure() {
  local arguments=(-S "$root" -B "$@")
  [[ -f $1/CMakeCache.txt ]] || arguments+=(-G Ninja)
  [[ -z $werror ]] || arguments+=("-DREPRISE_WERROR=$werror")
  [[ -z $ggml_DIR ]] || arguments+=("-Dggml_DIR=$ggml_DIR")
  cmake "${arguments[@]}" >&2 || fail "CMake failed; ${package_advice:-its reason is above}"
}

# The tests and the fuzzers share this build, in build-asan/.
configure_asan() {
  local compiler=clang
  need clang
  # Apple's has no libFuzzer.
  [[ $(uname) != Darwin ]] || compiler=$(brew --prefix)/opt/llvm/bin/clang
  configure "$root/build-asan" "-DCMAKE_C_COMPILER=$compiler" "-DCMAKE_CXX_COMPILER=$compiler++" \
    -DREPRISE_FUZZ=ON "$@"
}

# compile FOLDER TARGET...
compile() { cmake --build "$1" --parallel "$jobs" --target "${@:2}" </dev/null >&2; }

# A build that is configured stays as it is, so that serving and testing share their objects.
build_program() {
  need program
  prepare_gpu
  [[ -f $build/cmake_install.cmake ]] || configure "$build" -DREPRISE_TESTS=OFF
  has_this_ggml "$build" || configure "$build"
  compile "$build" reprise
  tell_of_gpu
}
