# shellcheck shell=bash
# Which system this is, and whether ./run can build on it.

# system_field NAME: from os-release, where tests may name a file of their own.
system_field() {
  sed -n "s/^$1=[\"']\{0,1\}\([^\"']*\).*/\1/p" "${OS_RELEASE:-/etc/os-release}" 2>/dev/null || true
}

# The release of Debian or Ubuntu whose packages this system has. Mint, for one, names it apart.
base_release() {
  local field name
  for field in UBUNTU_CODENAME DEBIAN_CODENAME VERSION_CODENAME; do
    name=$(system_field "$field")
    [[ -z $name ]] || break
  done
  echo "$name"
}

check_linux() {
  case $(base_release) in
    jessie | stretch | buster | bullseye | xenial | bionic | focal | groovy | hirsute | impish | \
      jammy | kinetic | lunar | mantic)
      fail "the packages of $(system_field PRETTY_NAME) are too old. Upgrade to Ubuntu 24.04," \
        "Debian 12 or later, or run this in a container of one. With newer libraries of your own," \
        "cmake -B build says which are still too old"
      ;;
  esac
}

# Homebrew has no packages for the Macs that this refuses.
check_macos() {
  local version
  if [[ $(sysctl -n sysctl.proc_translated 2>/dev/null) == 1 ]]; then
    fail "this shell runs under Rosetta; start a native one with: arch -arm64 zsh"
  fi
  [[ $(uname -m) == arm64 ]] ||
    fail "Intel Macs are not supported; run this in a virtual machine or a container of Debian 13"
  version=$(sw_vers -productVersion)
  ((${version%%.*} >= 15)) || fail "macOS $version is too old; update to macOS 15 or later"
}

# Stops where the build is known to fail. On other kinds of Linux, CMake says what is missing.
check_system() {
  case $(uname) in
    Linux) check_linux ;;
    Darwin) check_macos ;;
    *) fail "$(uname) is not supported; use Linux or macOS, or on Windows, WSL with Ubuntu 24.04" ;;
  esac
}
