#!/usr/bin/env bash
# bundle.sh TREE [FILE]...: makes an installed tree run on a Linux that has only the C and C++
# runtimes, no older than this one's. Each FILE is one of a library that was compiled in, whose
# licence goes along too.
#
# The program searches the system's libraries before the copies. A GPU's driver comes into the same
# process, and must meet the versions of LLVM's or zstd's libraries that it was built for; and the
# system's TLS gets security updates.
set -euo pipefail

tree=$1
copies=$tree/lib/reprise/runtime
licences=$tree/share/doc/reprise/licenses

fail() { echo "bundle: $*" >&2; exit 1; }

# These belong to the system, and NVIDIA's library to its driver.
is_the_systems() { [[ $1 =~ ^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cuda))\.so ]]; }

# keep_licence FILE: that of its Debian package, which may know it with or without /usr.
keep_licence() {
  local file package
  file=$(readlink -f "$1")
  package=$(dpkg-query -S "$file" "${file#/usr}" 2>/dev/null | sed -n '1s/[:,].*//p') || true
  [[ -n $package ]] || fail "$1 is in no Debian package, so its licence is unknown"
  install -D -m 644 "/usr/share/doc/$package/copyright" "$licences/$package/copyright"
  # shellcheck disable=SC2016 # The fields are dpkg's.
  dpkg-query -W -f '${source:Package} ${source:Version}\n' "$package" >>"$licences/sources.txt"
}

shopt -s nullglob
programs=("$tree/bin/reprise" "$tree"/lib/reprise/plugins/ggml-prob[e])
ggml=("$tree"/lib/reprise/ggml/libggml-*.so)

mkdir -p "$copies" "$licences"
needed=$(ldd "${programs[@]}" "$tree"/lib/reprise/plugins/*.so "${ggml[@]}" |
  sed -n 's/ (0x[0-9a-f]*)$//; s/^\t\(.*\) => /\1 /p' | sort -u)
while read -r name file; do
  if is_the_systems "$name" || [[ -e $tree/lib/reprise/ggml/$name ]]; then continue; fi
  [[ -f $file ]] || fail "the tree needs $name, which this machine lacks"
  install -m 644 "$file" "$copies/$name"
  keep_licence "$file"
done <<<"$needed"
for file in "${@:2}"; do keep_licence "$file"; done
# Debian's notices refer to these by name.
cp -RL /usr/share/common-licenses "$licences"
sort -u -o "$licences/sources.txt" "$licences/sources.txt"

# Unlike a RUNPATH, a program's RPATH also serves its plugins, and what they need in turn.
system=/usr/lib/$(uname -m)-linux-gnu:/usr/lib64:/usr/lib
for program in "${programs[@]}"; do
  way=$(realpath --relative-to="${program%/*}" "$copies")
  patchelf --force-rpath --set-rpath "$system:\$ORIGIN/$way" "$program"
done
for library in "${ggml[@]}"; do
  patchelf --force-rpath --set-rpath "\$ORIGIN" "$(readlink -f "$library")"
done
