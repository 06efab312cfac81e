#!/usr/bin/env bash
# build.sh cuda|metal|vulkan PREFIX [CMAKE OPTION]...: compiles the pinned source of ggml, and
# installs it in PREFIX. For cuda it takes NVIDIA's compiler from PyPI, unless CUDACXX names one.
# If it is interrupted, the next call goes on from there.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
backend=$1
prefix=$2
work=$prefix.work
options=("-DGGML_$(tr '[:lower:]' '[:upper:]' <<<"$backend")=ON" "${@:3}")
source_pin=$here/../../tests/requirements-llama.txt
toolkit=$work/wheels/nvidia/cu13

pip() { "$work/venv/bin/python" -m pip --disable-pip-version-check "$@"; }

# pip checks the archive against the hash in the requirements.
unpack_source() {
  echo "Fetching the source"
  python3 -m venv "$work/venv"
  pip download -q --no-deps --require-hashes -r "$source_pin" -d "$work/source"
  tar -xzf "$work/source"/*.tar.gz -C "$work/source" --strip-components 1
}

# The wheels lack the names that a linker looks for, and the stand-in for the driver's library. An
# empty one will do, as a shared library may leave symbols open.
install_toolkit() {
  local library
  echo "Fetching NVIDIA's compiler and libraries"
  pip install -q --only-binary :all: -r "$here/requirements-cuda.txt" --target "$work/wheels"
  for library in cudart cublas cublasLt; do
    ln -sf "lib$library.so.13" "$toolkit/lib/lib$library.so"
  done
  ln -sfn lib "$toolkit/lib64"
  mkdir -p "$toolkit/lib/stubs"
  cc -shared -Wl,-soname,libcuda.so.1 -x c /dev/null -o "$toolkit/lib/stubs/libcuda.so"
}

keep_toolkit_libraries() {
  cp -l "$toolkit"/lib/lib{cudart,cublas,nvrtc}*.so.* "$prefix/lib"
  mkdir -p "$prefix/share/licenses/cuda"
  cp "$work"/wheels/nvidia_cublas-*.dist-info/licenses/* "$prefix/share/licenses/cuda"
}

main() {
  local has_wheels=false recipe
  [[ $backend != cuda || -n ${CUDACXX:-} ]] || has_wheels=true
  recipe=$(cat "$source_pin" "$here/requirements-cuda.txt" && echo "${CUDACXX:-} ${options[*]}")
  recipe+=" $here"
  if [[ $(cat "$work/recipe.txt" 2>/dev/null) != "$recipe" ]]; then
    rm -rf "$work"
    unpack_source
    if $has_wheels; then install_toolkit; fi
    echo "$recipe" >"$work/recipe.txt"
  fi
  if $has_wheels; then
    options+=("-DCMAKE_CUDA_COMPILER=$toolkit/bin/nvcc" "-DCUDAToolkit_ROOT=$toolkit"
      "-DCMAKE_SHARED_LINKER_FLAGS=-Wl,--no-as-needed")
  fi
  cmake -S "$here" -B "$work/build" -G Ninja "-DLLAMA_SOURCE=$work/source/vendor/llama.cpp" \
    "-DCMAKE_INSTALL_PREFIX=$prefix" "${options[@]}"
  cmake --build "$work/build"
  rm -rf "$prefix"
  cmake --install "$work/build"
  if $has_wheels; then keep_toolkit_libraries; fi
  rm -rf "$work"
}

main
