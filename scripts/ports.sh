# shellcheck shell=bash
# What other users' machines would make of this tree: three parts of ./run test --full.

newest=$oracles/newest

# make_newest NAME PACKAGE...: conda-forge's newest, asked for again after a week.
make_newest() {
  [[ ! -f $newest/$1/packages.txt ]] || find "$newest/$1/packages.txt" -mtime +6 -delete
  make_conda "$newest/$1" "${@:2}"
}

# borrow_spng PREFIX: conda-forge has none. The system's must come without the rest of its folders.
borrow_spng() {
  ln -sf "$(pkg-config --variable=includedir spng)/spng.h" "$1/include"
  ln -sf "$(pkg-config --variable=libdir spng)/libspng.so" "$1/lib"
  printf '%s\n' "Name: spng" "Description: borrowed" "Version: $(pkg-config --modversion spng)" \
    "Cflags: -I$1/include" "Libs: -L$1/lib -lspng -lz" >"$1/lib/pkgconfig/spng.pc"
}

# The libraries of brew_packages, and CMake.
prepare_newest() {
  prepare_gpu_tests
  make_newest libraries cmake libboost-devel cli11 fmt nlohmann_json openssl libhwloc libcurl \
    tomlplusplus pcre2 libutf8proc xxhash libjpeg-turbo libwebp-base zlib libhiredis libedit simde
  borrow_spng "$newest/libraries"
  # Solved with the others, it would hold fmt back, or be held back by it.
  make_newest spdlog --no-deps spdlog
  PATH=$newest/libraries/bin:$PATH
  export PKG_CONFIG_PATH=$newest/libraries/lib/pkgconfig
  export CMAKE_PREFIX_PATH=$newest/libraries:$newest/spdlog
}

# Builds everything with the newest clang and libc++, and runs the unit tests.
test_libcxx() (
  local folder=$root/build-libcxx llvm=$newest/llvm
  need program
  prepare_newest
  make_newest llvm clangxx libcxx-devel
  # Catch2 3 is a library built for libstdc++. The other two ports use it.
  make_newest catch2-2 --no-deps catch2=2
  # conda's configuration of clang would put the compiler's own folders before the libraries'.
  CC="$llvm/bin/clang --no-default-config" CXX="$llvm/bin/clang++ --no-default-config" \
    CXXFLAGS="-stdlib=libc++ -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_EXTENSIVE" \
    LDFLAGS="-L$llvm/lib -Wl,-rpath,$newest/libraries/lib:$llvm/lib" \
    configure "$folder" -DCMAKE_BUILD_TYPE=None "-DCatch2_ROOT=$newest/catch2-2" \
    "-Dfmt_DIR=$root/tests/ports/header_only" "-Dspdlog_DIR=$root/tests/ports/header_only"
  compile "$folder" all -- -k 0
  run_ctest "$folder"
)

# own_symbols FOLDER --defined-only|--undefined-only: those of ours in its objects.
own_symbols() {
  ninja -C "$1" -t targets all | sed -n "s|^\(.*\.o\): .*|$1/\1|p" | tr '\n' '\0' |
    xargs -0 "$newest/nm/bin/llvm-nm" --extern-only --just-symbol-name --demangle "$2" |
    grep -v ':$' | grep reprise | sort -u
}

# Compiles for arm64 macOS, against the headers of the newest libraries.
test_macos() (
  local folder=$root/build-macos zig=$oracles/zig missing
  need program tests
  make_venv "$zig" "$root/tests/ports/requirements.txt"
  prepare_newest
  make_newest catch2 --no-deps catch2
  make_newest nm llvm-tools
  REPRISE_ZIG_LIB=$(echo "$zig"/lib/*/site-packages/ziglang/lib)
  # ccache takes a compiler's name as one word. Nothing will run, so nothing is optimised.
  if [[ ! -x $zig/bin/clang ]]; then
    printf '#!/bin/sh\nexec "%s" clang "$@" -O0\n' "$REPRISE_ZIG_LIB/../zig" >"$zig/bin/clang"
    chmod +x "$zig/bin/clang"
  fi
  export REPRISE_ZIG_LIB
  CC=$zig/bin/clang CXX=$zig/bin/clang configure "$folder" -DCMAKE_BUILD_TYPE=None \
    --toolchain "$root/tests/ports/macos.cmake" "-DCatch2_ROOT=$newest/catch2"
  compile "$folder" all -- -k 0
  # What linking would find: a function that only the other side of an #ifdef defines.
  own_symbols "$folder" --defined-only >"$folder/defined.txt"
  own_symbols "$folder" --undefined-only >"$folder/used.txt"
  missing=$(comm -13 "$folder/defined.txt" "$folder/used.txt")
  [[ -z $missing ]] || fail "on macOS nothing defines: $missing"
  say "all was compiled for macOS, but nothing was linked or run"
)

# The README's commands in a fresh Debian 13. Only the compiler's cache outlives it.
test_debian() {
  local name lacking settings=() cache=$oracles/ccache-debian
  (($(id -u) != 0)) || need roots
  lacking=$("$root/scripts/roots.sh" lacks)
  if [[ -n $lacking ]]; then
    leave_out "for lack of $lacking: the README's commands in a fresh Debian 13"
    return
  fi
  for name in $(compgen -e | grep -E '^(CMAKE_(BUILD|CXX)_|CXXFLAGS$|PYTEST_ADDOPTS$)'); do
    settings+=("$name=${!name}")
  done
  mkdir -p "$cache"
  "$root/scripts/roots.sh" run trixie --read-only "$root" /source \
    --bind "$cache" /root/.cache/ccache \
    env ${settings[@]+"${settings[@]}"} /source/tests/ports/readme.sh
}

# test_port libc++|macos|debian
test_port() {
  if [[ $(uname) != Linux ]]; then
    leave_out "as it takes Linux: the port $1"
  elif [[ $1 == debian ]]; then
    test_debian
  elif ! has micromamba; then
    leave_out "for lack of micromamba: the port $1"
  elif [[ $1 == macos ]]; then
    test_macos
  else
    test_libcxx
  fi
}
