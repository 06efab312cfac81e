# shellcheck shell=bash
# System packages and Python environments.

# Of "a|b" either will do, and the first is installed.
apt_packages() {
  local boost=libboost-dev tidy=clang-tidy
  # Debian 12's default Boost is too old, and its default clang-tidy three times as slow.
  if [[ $(base_release) == bookworm ]]; then
    boost=libboost1.81-dev tidy=clang-tidy-22
  fi
  case $1 in
    program)
      echo "g++ cmake ninja-build ccache pkgconf|pkg-config ca-certificates $boost libcli11-dev" \
        "libcurl4-openssl-dev|libcurl4-gnutls-dev libfmt-dev nlohmann-json3-dev libssl-dev" \
        "libspdlog-dev libhwloc-dev libtomlplusplus-dev libpcre2-dev libutf8proc-dev" \
        "libxxhash-dev libspng-dev libturbojpeg0-dev libwebp-dev zlib1g-dev libhiredis-dev" \
        "libedit-dev"
      ;;
    tests) echo "catch2 libsimde-dev python3-venv" ;;
    services) echo "redis-server nginx-light|nginx dpkg-dev file" ;;
    browser) echo "chromium" ;;
    arm) echo "g++-aarch64-linux-gnu qemu-user" ;;
    vulkan) echo "libvulkan1 mesa-vulkan-drivers" ;;
    ggml) echo "python3-venv" ;;
    ggml-vulkan) echo "glslc libvulkan-dev spirv-headers" ;;
    packages) echo "dpkg-dev file patchelf" ;;
    lint) echo "clang-format $tidy shellcheck" ;;
    clang) echo "clang libclang-rt-dev" ;;
    roots) echo "debootstrap" ;;
  esac
}

brew_packages() {
  case $1 in
    program)
      echo "cmake ninja ccache pkgconf boost cli11 fmt nlohmann-json openssl@3 spdlog hwloc" \
        "tomlplusplus pcre2 utf8proc xxhash libspng jpeg-turbo webp hiredis libedit"
      ;;
    tests) echo "catch2 simde python" ;;
    services) echo "redis nginx" ;;
    ggml) echo "python" ;;
    lint) echo "llvm shellcheck" ;;
    clang) echo "llvm" ;;
  esac
}

has() { command -v "$1" >/dev/null; }

install_with_apt() {
  local group package missing=()
  for group in "$@"; do
    for package in $(apt_packages "$group"); do
      # shellcheck disable=SC2086 # Alternatives become separate arguments.
      case $(dpkg-query -W -f ' ${db:Status-Status}' ${package//|/ } 2>/dev/null) in
        *" installed"*) ;;
        *) missing+=("${package%%|*}") ;;
      esac
    done
  done
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  if (($(id -u) != 0)); then
    has sudo || fail "packages are missing; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "installing ${missing[*]}"
  "${apt[@]}" update </dev/null >&2 || say "apt-get update failed; trying with the lists at hand"
  # Where one of ours conflicts with one of the user's, the choice is theirs.
  "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" </dev/null >&2 ||
    fail "the installation failed; as root, run: apt-get install ${missing[*]}"
}

install_with_brew() {
  local group package prefix missing=()
  prefix=$(brew --prefix)
  for group in "$@"; do
    for package in $(brew_packages "$group"); do
      [[ -d $prefix/opt/$package ]] || missing+=("$package")
    done
  done
  PATH=$PATH:$prefix/opt/llvm/bin
  # Homebrew keeps its libedit aside, since macOS has an old one.
  export PKG_CONFIG_PATH=$prefix/opt/libedit/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
  ((${#missing[@]} > 0)) || return 0
  say "installing ${missing[*]} with Homebrew; Reprise is untested on macOS"
  brew install "${missing[@]}" </dev/null >&2
}

# need GROUP...: installs what is missing of the groups that apt_packages lists. On other
# systems it leaves advice, for when the build finds something missing.
need() {
  local group
  if [[ $(uname) == Darwin ]]; then
    has brew || fail "on macOS (untested) the packages come from Homebrew; install it first"
    install_with_brew "$@"
  elif has apt-get; then
    install_with_apt "$@"
  else
    package_advice="install your system's equivalents of these Debian packages:"
    for group in "$@"; do package_advice+=" $(apt_packages "$group")"; done
  fi
}

# make_venv FOLDER REQUIREMENTS: makes it anew whenever the requirements have changed.
make_venv() {
  if [[ -x $1/bin/python ]] && cmp -s "$2" "$1/requirements.txt"; then return; fi
  say "installing the Python packages of ${2#"$root"/}"
  python3 -m venv --clear "$1"
  "$1/bin/python" -m pip install -q -r "$2" >&2
  cp "$2" "$1/requirements.txt"
}
