# shellcheck shell=bash
# ./run lint

# check NAME COMMAND...: every check runs, and the ones that failed are named at the end.
check() {
  say "$1"
  "${@:2}" || failed+=" $1"
}

check_format() {
  find core plugins sdk tests -path tests/abi -prune -o -regex '.*\.[ch]\(pp\)*' -print0 |
    xargs -0 clang-format --dry-run --Werror
}

# tidy_files [OPTION]...: those on standard input. The build's flags are GCC's, and clang does not
# know all of them. Its own last two warnings are about GCC 12's library and Catch2's macros.
tidy_files() {
  tr '\n' '\0' | xargs -0 -n 1 -P "$jobs" "$tidy" -p "$build" --quiet "$@" \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics \
    --extra-arg=-Wno-deprecated-declarations --extra-arg=-Wno-c2y-extensions
}

# compiled_files [GREP OPTION]: the tests', or with -v all others. Most are unity files in the
# build, where a .clang-tidy beside the sources would not be found.
compiled_files() {
  sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' "$build/compile_commands.json" | sort -u |
    grep -F "$@" -e "$root/tests/" -e "$build/tests/"
}

check_product() { compiled_files -v | tidy_files; }

check_tests() {
  compiled_files | tidy_files --checks=-bugprone-chained-comparison,-readability-container-size-empty
}

# The examples and the reference's plugin are no part of the build.
check_examples() {
  printf '%s\0' sdk/examples/*/*.cpp sdk/reference/backend.cpp |
    xargs -0 -P "$jobs" -I{} "$tidy" --quiet {} -- -std=c++20 -Isdk/include -fno-caret-diagnostics &&
    "$tidy" --quiet sdk/examples/*/*.c -- -std=c11 -Isdk/include -fno-caret-diagnostics
}

# Tests need no annotations, but the benchmarks are programs.
check_types() {
  local file files=()
  while IFS= read -r file; do files+=("$file"); done < <(
    find . \( -path './build*' -o -name '.?*' \) -prune -o -name '*.py' \
      \( ! -path './tests/*' -o -path './tests/bench/*' \) -print
  )
  ((${#files[@]} == 0)) || "$1/mypy" --python-executable "$build/venv/bin/python" "${files[@]}"
}

lint() {
  local failed="" tidy=clang-tidy tools=$build/venv-lint/bin
  need program tests lint
  if has clang-tidy-22; then tidy=clang-tidy-22; fi
  prepare_tests configure "$build" -DREPRISE_TESTS=ON
  make_venv "$build/venv-lint" "$root/tests/requirements-lint.txt"
  cd "$root" || exit
  check clang-format check_format
  check ruff-check "$tools/ruff" check
  check ruff-format "$tools/ruff" format --check
  check shellcheck shellcheck --external-sources --check-sourced run .ci/run scripts/bundle.sh \
    scripts/ggml/build.sh scripts/roots.sh tests/packages/serve.sh tests/ports/readme.sh
  check mypy check_types "$tools"
  check clang-tidy check_product
  check clang-tidy-tests check_tests
  check clang-tidy-examples check_examples
  [[ -z $failed ]] || fail "failed:$failed"
}
