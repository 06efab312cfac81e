# shellcheck shell=bash
# ./run fuzz [SECONDS]

# fuzz_target FOLDER NAME SECONDS: its corpus stays for the next run, and so does what it finds.
fuzz_target() {
  local corpus=$1/corpus/$2 log=$1/$2.log status=0
  mkdir -p "$corpus" "$1/findings"
  # Some write a file for each input, and would mostly wait for a disk.
  if [[ -w /dev/shm ]]; then local -x TMPDIR=/dev/shm; fi
  "$1/fuzz_$2" "--seeds=$corpus" "$corpus" "-max_total_time=$3" -max_len=4096 -timeout=60 \
    -print_final_stats=1 "-artifact_prefix=$1/findings/$2-" >"$log" 2>&1 || status=$?
  ((status == 0)) || tail -n 80 "$log" >&2
  say "$2: $(sed -n 's/^stat::number_of_executed_units: *//p' "$log") inputs"
  return "$status"
}

# fuzz [SECONDS]: runs each fuzzer that long, one at a time.
fuzz() {
  local seconds=${1:-60} folder=$root/build-asan/fuzz program failed=""
  [[ $# -le 1 && $seconds =~ ^[1-9][0-9]*$ ]] || fail "fuzz takes a number of seconds, not \"$*\""
  need program
  [[ -f $root/build-asan/cmake_install.cmake && -d $folder ]] || configure_asan -DREPRISE_TESTS=OFF
  compile "$root/build-asan" fuzzers
  for program in "$folder"/fuzz_*; do
    fuzz_target "$folder" "${program##*/fuzz_}" "$seconds" || failed+=" ${program##*/fuzz_}"
  done
  [[ -z $failed ]] || fail "findings in$failed; their inputs are in $folder/findings"
}
