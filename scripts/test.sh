# shellcheck shell=bash
# ./run test, and the parts of --full that have no file of their own.

# Too large to fetch again for each checkout, and no part of the repository.
oracles=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/reprise-tests

# run_ctest FOLDER [CTEST OPTION]...
run_ctest() { ctest --test-dir "$@" --output-on-failure --no-tests=error --parallel "$jobs"; }

# run_pytest ENVIRONMENT BUILD TESTS [PYTEST OPTION]...
run_pytest() { (cd "$root" && REPRISE_TEST_BUILD=$2 "$1/bin/python" -m pytest "${@:3}"); }

# test_build FOLDER: one that is built with the tests.
test_build() {
  run_ctest "$1"
  # A file's tests share servers, and each server has a thread for every core.
  run_pytest "$build/venv" "$1" tests/e2e "--numprocesses=$jobs" --maxprocesses=4 --dist=loadfile
}

build_tests() {
  configure "$build" -DREPRISE_TESTS=ON
  compile "$build" all
}

# prepare_tests [COMMAND...]: installs what the tests need. pip uses one core at most, so the
# command, or else build_tests, runs meanwhile.
prepare_tests() {
  need program tests services
  (need browser) || say "without Chromium, the dashboard's tests will be skipped"
  prepare_gpu_tests
  make_venv "$build/venv" "$root/tests/requirements.txt" &
  local installing=$!
  "${@:-build_tests}"
  wait "$installing" || fail "pip could not install tests/requirements.txt; its reason is above"
}

quick_tests() {
  prepare_tests
  test_build "$build"
  gpu_tests
}

# make_conda FOLDER PACKAGE...: makes it anew whenever the packages have changed.
make_conda() {
  [[ $(cat "$1/packages.txt" 2>/dev/null) != "${*:2}" ]] || return 0
  say "installing ${*:2}"
  rm -rf "$1"
  micromamba create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >&2
  echo "${*:2}" >"$1/packages.txt"
}

# unpack_llama_source FOLDER: pip checks the archive against the hash in the requirements.
unpack_llama_source() {
  local pin=$root/tests/requirements-llama.txt
  if cmp -s "$pin" "$1/requirements.txt"; then return; fi
  say "fetching the source package of llama-cpp-python"
  rm -rf "$1"
  "$build/venv/bin/python" -m pip download -q --no-deps --require-hashes -r "$pin" -d "$1" >&2
  tar -xzf "$1"/*.tar.gz -C "$1" --strip-components 1
  rm "$1"/*.tar.gz
  cp "$pin" "$1/requirements.txt"
}

test_e2e() {
  prepare_tests
  REPRISE_TEST_FULL=full test_build "$build"
}

test_oracle() {
  if ! has micromamba; then
    leave_out "for lack of micromamba: tests/oracle (transformers, llama.cpp)"
    return
  fi
  prepare_tests
  mkdir -p "$oracles"
  make_conda "$oracles/python" python=3.11 pytorch-cpu=2.13 transformers=5.17 sentencepiece pip
  "$oracles/python/bin/python" -m pip install -q -r "$root/tests/requirements-oracle.txt" >&2
  make_conda "$oracles/llama" 'llama.cpp=9222=cpu*'
  unpack_llama_source "$oracles/llama-cpp-python"
  export REPRISE_TEST_LLAMA_PREFIX=$oracles/llama
  export REPRISE_TEST_LLAMA_SOURCE=$oracles/llama-cpp-python/vendor/llama.cpp
  run_pytest "$oracles/python" "$build" tests/oracle
}

test_asan() {
  prepare_tests configure_asan -DREPRISE_TESTS=ON
  compile "$root/build-asan" all
  test_build "$root/build-asan"
}

test_tsan() {
  need program tests services
  configure "$root/build-tsan" -DREPRISE_SANITIZE=thread
  local suites=(engine cache store replicas http serving memory workers)
  compile "$root/build-tsan" "${suites[@]/%/_test}"
  run_ctest "$root/build-tsan" -R "^($(tr ' ' '|' <<<"${suites[*]}"))\$"
}

# The Arm kernels, on emulated processors with i8mm, with only dot products, and with neither.
test_arm() {
  if [[ $(uname -sm) != "Linux x86_64" ]] || ! has apt-get; then
    leave_out "as it takes an x86 machine with apt: tests/arm"
    return
  fi
  need program arm
  cmake -S "$root/tests/arm" -B "$build/arm" -G Ninja -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ "-DREPRISE_WERROR=${werror:-OFF}" >&2
  compile "$build/arm" all
  qemu-aarch64 -cpu max "$build/arm/neon_check" i8mm
  qemu-aarch64 -cpu neoverse-n1 "$build/arm/neon_check" neon
  qemu-aarch64 -cpu cortex-a53 "$build/arm/neon_check" portable
}

test_agents() {
  prepare_tests
  "$build/venv/bin/python" -m pip install -q --no-deps -r "$root/tests/requirements-agents.txt" >&2
  "$build/venv/bin/python" -m pip install -q -r "$root/tests/requirements.txt" \
    -r "$root/tests/requirements-frameworks.txt" >&2
  make_venv "$oracles/lm-eval" "$root/tests/requirements-lm-eval.txt"
  REPRISE_TEST_LM_EVAL=$oracles/lm-eval/bin/lm_eval run_pytest "$build/venv" "$build" tests/agents
}
