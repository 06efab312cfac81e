# shellcheck shell=bash
# ./run test --full, and --on. The whole takes hours, so it goes on after a part that fails, and the
# next run repeats only the parts that have not passed on the files as they then are.

# Those that a change most often breaks come first.
parts=(e2e oracle agents gpu packages newest-ggml arm tsan libc++ macos fuzz asan debian)

# Each part that has passed leaves a file here, with a checksum of what it read and its minutes.
passes=$build/passed
is_left_out=false

# leave_out WHY: this machine cannot run the part, which neither passes nor fails.
leave_out() {
  say "left out, $1"
  is_left_out=true
}

# inputs_of PART: a checksum of the options, and of every source but the manual and the folders of
# pytest's suites where the part does not read them.
inputs_of() (
  local own path pruned=(-name __pycache__)
  case $1 in
    e2e | asan) own="tests/e2e *.md" ;;
    debian) own="tests/e2e tests/gpu *.md" ;;
    packages) own="tests/packages *.md" ;;
    newest-ggml) own=tests/gpu ;;
    *) own=tests/$1 ;;
  esac
  for path in tests/{e2e,oracle,agents,gpu,packages} "*.md"; do
    [[ " $own " == *" $path "* ]] || pruned+=(-o -path "$path")
  done
  cd "$root" || exit
  {
    echo "$werror $asked_gpu ${PYTEST_ADDOPTS:-}"
    find run scripts CMakeLists.txt pyproject.toml README.md configs core docs plugins sdk tests \
      \( "${pruned[@]}" \) -prune -o -type f -exec cksum {} + | LC_ALL=C sort
  } | cksum
)

has_passed() { [[ $(head -n 1 "$passes/$1" 2>/dev/null) == "$(inputs_of "$1")" ]]; }

# test_part PART: runs it, whether it has passed before or not.
test_part() {
  local inputs
  [[ $1 != *" "* && " ${parts[*]} " == *" $1 "* ]] || fail "--on takes one of: ${parts[*]}"
  inputs=$(inputs_of "$1")
  rm -f "$passes/$1"
  case $1 in
    libc++ | macos | debian) test_port "$1" ;;
    fuzz) fuzz 10 ;;
    *) "test_${1//-/_}" ;;
  esac
  ! $is_left_out || return 0
  mkdir -p "$passes"
  printf '%s\n' "$inputs" "$(((SECONDS + 59) / 60))" >"$passes/$1"
}

full_tests() {
  local part failed="" unpassed=""
  # Or an interruption would end only one part.
  trap 'exit 130' INT
  for part in "${parts[@]}"; do
    if has_passed "$part"; then
      say "$part has passed on these files; ./run test --on $part repeats it"
    # In a process of its own, since a function that is a condition goes on after an error.
    elif ! REPRISE_WERROR=$werror REPRISE_GPU=$asked_gpu "$root/run" test --on "$part"; then
      failed+=" $part"
    fi
  done
  for part in "${parts[@]}"; do
    if has_passed "$part"; then
      say "$part: passed in $(tail -n 1 "$passes/$part") min"
    elif [[ -f $passes/$part ]]; then
      say "$part: passed, but its files have changed since"
      unpassed+=" $part"
    elif [[ "$failed " == *" $part "* ]]; then
      say "$part: FAILED"
      unpassed+=" $part"
    else
      say "$part: left out, for the reason above"
    fi
  done
  [[ -z $unpassed ]] || fail "not passed:$unpassed; ./run test --full repeats only these"
  # Packages and models change too, so the run after a finished one starts anew.
  rm -rf "$passes"
}
