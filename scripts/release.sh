# shellcheck shell=bash
# ./run package, and the tests of what it makes.

# Vulkan's is the one ggml that suits any card, whatever this machine has.
package() {
  local backend=vulkan retries_ggml=true
  [[ $(uname) != Darwin ]] || backend=metal
  need program packages
  get_ggml "$backend" || fail "no ggml for $backend: $ggml_reason"
  build_program
  cpack --config "$build/CPackConfig.cmake" -B "$build/packages" >&2
}

test_packages() {
  if ! has apt-get; then
    leave_out "for lack of apt: tests/packages"
    return
  fi
  prepare_tests
  need packages roots
  run_pytest "$build/venv" "$build" tests/packages
}
