#!/usr/bin/env bash
# Bare Debian systems, for tests of what a user's machine would do.
#
#   roots.sh lacks     prints what this machine lacks for the others, or nothing
#   roots.sh make SUITE
#   roots.sh run SUITE [--bind|--read-only FOLDER PLACE]... COMMAND [ARGUMENT]...
#
# `make` keeps a minimal system for a suite, such as bookworm or trixie, made from the mirror that
# this machine's apt uses. `run` makes it if need be, and runs the command as root in a copy that is
# thrown away, where each FOLDER of this machine appears at its PLACE. The command shares this
# machine's network, and of the environment gets only the settings of proxies and package sources.
# Its mounts and processes end with it.
set -euo pipefail

roots=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/reprise-tests/roots

say() { printf 'roots: %s\n' "$*" >&2; }
fail() { say "$@"; exit 1; }

isolated() { unshare --mount --pid --fork --kill-child "$@"; }

# shellcheck disable=SC2016 # The fields are apt's.
mirror() {
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | sed -n 1p
}

lacks() {
  if (($(id -u) != 0)); then
    echo "root"
  elif ! command -v debootstrap >/dev/null; then
    echo "debootstrap"
  elif ! isolated true 2>/dev/null; then
    echo "the right to make namespaces"
  elif [[ -z $(mirror) ]]; then
    echo "a Debian mirror among apt's sources"
  fi
}

# make_root SUITE. Without its last name, a root is what an interrupted run left.
make_root() {
  local lacking folder=$roots/$1
  lacking=$(lacks)
  [[ -z $lacking ]] || fail "this needs $lacking"
  mkdir -p "$roots"
  (
    flock 9
    [[ ! -d $folder ]] || exit 0
    say "making a minimal Debian $1"
    rm -rf --one-file-system "$folder.part"
    isolated debootstrap --variant=minbase "$1" "$folder.part" "$(mirror)" >"$folder.log" 2>&1 ||
      fail "debootstrap failed: $(tail -n 5 "$folder.log")"
    rm -f "$folder.part"/var/cache/apt/archives/*.deb
    mv "$folder.part" "$folder"
  ) 9>"$folder.lock"
}

# share_sources COPY: it reaches what this machine reaches, and trusts what that trusts.
share_sources() {
  local file
  for file in /etc/{hosts,resolv.conf,pip.conf} /usr/local/share/ca-certificates; do
    [[ ! -e $file ]] || cp -RL --parents "$file" "$1"
  done
  apt-config dump Acquire::http Acquire::https >"$1/etc/apt/apt.conf.d/50host"
  # Installed servers must not start, as they would listen on this machine's ports.
  printf '#!/bin/sh\nexit 101\n' >"$1/usr/sbin/policy-rc.d"
  chmod +x "$1/usr/sbin/policy-rc.d"
}

# enter COPY [--bind|--read-only FOLDER PLACE]... COMMAND...: only in namespaces of its own.
enter() {
  local copy=$1 name kept=()
  (($$ == 1)) || fail "enter is a step of run"
  shift
  mount -t proc proc "$copy/proc"
  mount -t sysfs -o ro sysfs "$copy/sys"
  mount -t tmpfs tmpfs "$copy/dev/shm"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$copy/dev/pts"
  while [[ $1 == --bind || $1 == --read-only ]]; do
    mkdir -p "$copy$3"
    mount --bind "$2" "$copy$3"
    [[ $1 == --bind ]] || mount -o remount,bind,ro "$copy$3"
    shift 3
  done
  for name in $(compgen -e | grep -E '_(proxy|PROXY)$|^PIP_INDEX_URL$|^HF_(ENDPOINT|HUB_)'); do
    kept+=("$name=${!name}")
  done
  # This shell stays, to collect the orphans as the first process of a system must.
  chroot "$copy" env -i HOME=/root LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin "${kept[@]}" "$@"
}

# run_in_copy SUITE [--bind|--read-only FOLDER PLACE]... COMMAND...
run_in_copy() {
  make_root "$1"
  copy=$(mktemp -d "$roots/copy.XXXXXX")
  trap 'rm -rf --one-file-system "$copy"' EXIT
  cp -a --reflink=auto "$roots/$1/." "$copy"
  share_sources "$copy"
  isolated "$BASH" "${BASH_SOURCE[0]}" enter "$copy" "${@:2}"
}

case "${1:-} $#" in
  "lacks 1") lacks ;;
  "make 2") make_root "$2" ;;
  "run "[12]) fail "run takes a suite and a command" ;;
  "run "*) run_in_copy "${@:2}" ;;
  "enter "*) enter "${@:2}" ;;
  *) fail "usage: roots.sh lacks | make SUITE | run SUITE [OPTION]... COMMAND..." ;;
esac
