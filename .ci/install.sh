# Sourced by .ci/run: uses each way of installing Trivet as a user would, outside the checkout.
#
# The builds here are of a copy of the sources, in folders as deep as build/release. The compiler
# then sees the same relative paths, and ccache has nearly every object already.
# CC is set because pip's build would otherwise call the compiler by another name.

install_requirements=('ccache: command -v ccache' 'file: command -v file' 'g++: command -v c++')

largest_library=3000000
chat_model=HuggingFaceTB/SmolLM2-135M-Instruct
question='What is the capital of France?'

check_size() {
  local stripped=$TRIVET_RESULTS/libtrivet.so size
  strip -o "$stripped" build/release/libtrivet.so && size=$(wc -c <"$stripped") || return 1
  echo "$size bytes, and the limit is $largest_library"
  [ "$size" -lt "$largest_library" ]
}

check_headers() {
  local flags=(-fsyntax-only -Wall -Wextra -pedantic -Werror -Iinclude)
  cc -std=c11 "${flags[@]}" -x c include/trivet/*.h &&
    c++ -std=c++11 "${flags[@]}" -x c++ include/trivet/*.h
}

# The copy is a repository, for pip to clone.
copy_sources() {
  scratch=$(realpath "$TRIVET_RESULTS")/install
  copy=$scratch/source
  graph=$copy/examples/policy.mlir
  mkdir -p "$copy" && project_files | tar -c -T - | tar -x -C "$copy" &&
    model=$(build/release/trivet pull --missing model "$chat_model") &&
    git -C "$copy" init -q && git -C "$copy" add . &&
    git -C "$copy" -c user.name=CI -c user.email=ci@localhost commit -qm Sources
}

# outside STEP: runs it in the scratch folder, ends it at its first failure, and shows its output
# only then. It is a shell of its own because -e does nothing within a condition.
outside() {
  export -f "$1" says
  (cd "$scratch" && env TMPDIR="$scratch" CCACHE_BASEDIR="$scratch" TRIVET_CACHE="$scratch/cache" \
    CC="${CC:-cc}" CMAKE_GENERATOR=Ninja \
    build="$OLDPWD/build/release" copy="$copy" graph="$graph" \
    model="$model" question="$question" bash -euxc "$1") >"$scratch/log" 2>&1 ||
    { tail -n 60 "$scratch/log" && return 1; }
}

# says TEXT COMMAND...
says() {
  local output
  output=$("${@:2}")
  grep -F -- "$1" <<<"$output"
}

use_tarball() {
  cpack --config "$build/CPackConfig.cmake" -G TGZ -B tarball
  mkdir moved
  tar -xzf tarball/*.tar.gz -C moved --strip-components=1
  says Paris moved/bin/trivet generate "$model" -p "$question" --temp 0
}

use_find_package() {
  cmake -S "$copy/tests/install/installed" -B installed -DCMAKE_PREFIX_PATH="$PWD/moved" \
    -DEXAMPLES="$copy/examples"
  cmake --build installed
  installed/literals
  says '[libtrivet.so.0]' readelf -d installed/generate
  says Paris installed/generate "$model" "$question"
  says Paris installed/generate_static "$model" "$question"
}

# The first step from rest at 1, under a force of -1, ends at 0.99 with a speed of -0.1.
use_pkg_config() {
  PKG_CONFIG_PATH=$(dirname "$(find "$PWD/moved" -name trivet.pc)")
  export PKG_CONFIG_PATH
  cc "$copy/examples/policy.c" -o policy $(pkg-config --cflags --libs trivet)
  says '0.99 -0.1' env LD_LIBRARY_PATH="$PKG_CONFIG_PATH/.." ./policy "$graph"

  cc "$copy/examples/generate.c" -o generate -static $(pkg-config --static --cflags --libs trivet)
  says Paris ./generate "$model" "$question"
}

# It is unpacked beside the system and not into it. apt says whether it could be installed.
use_deb() {
  cpack --config "$build/CPackConfig.cmake" -G DEB -B deb
  apt-get install --simulate ./deb/*.deb
  for library in libxxhash libpcre2 libutf8proc libedit libevent libcurl; do
    says "$library" dpkg-deb --field deb/trivet_*.deb Depends
  done
  test -z "$(dpkg-deb --field deb/trivet_*.deb Depends | grep mpi)"

  dpkg-deb --extract deb/trivet_*.deb unpacked
  says Paris unpacked/usr/bin/trivet generate "$model" -p "$question" --temp 0
}

use_add_subdirectory() {
  cmake -S "$copy/tests/install/enclosing" -B "$copy/build/enclosing" -DTRIVET_SOURCE="$copy" \
    -DCMAKE_BUILD_TYPE=Release -DTRIVET_WERROR=ON
  cmake --build "$copy/build/enclosing"
  says '0.99 -0.1' "$copy/build/enclosing/policy" "$graph"
  says median "$copy/build/enclosing/trivet/trivet" bench "$graph" -r 1
  test -z "$(readelf -d "$copy/build/enclosing/trivet/trivet" | grep -E 'pcre|utf8|edit|event')"
}

use_wheel() {
  python3 -m venv venv
  venv/bin/pip wheel "$copy" --no-deps -w wheels --config-settings=build-dir=build/wheel \
    --config-settings=cmake.define.TRIVET_WERROR=ON
  venv/bin/pip install --no-compile wheels/trivet-*-cp311-abi3-*.whl
  venv/bin/python "$copy/tests/install/use_package.py" "$graph" "$model"
  says median venv/bin/trivet bench "$graph" -r 1
}

use_git_url() {
  venv/bin/pip uninstall -y trivet
  venv/bin/pip install "git+file://$copy" --config-settings=build-dir=build/wheel \
    --config-settings=cmake.define.TRIVET_WERROR=ON
  venv/bin/python "$copy/tests/install/use_package.py" "$graph" "$model"
  says median venv/bin/trivet bench "$graph" -r 1
}

names_missing_libraries() {
  says 'apt-get install libxxhash-dev libpcre2-dev libutf8proc-dev libedit-dev' sh -c \
    '! PKG_CONFIG_LIBDIR=none cmake -S "$copy" -B bare -DTRIVET_MPI=OFF 2>&1'
}

check_installing() {
  prepare "A copy of the sources" copy_sources || return
  check "The tarball" outside use_tarball
  check "find_package" outside use_find_package
  check "pkg-config" outside use_pkg_config
  if command -v dpkg-shlibdeps >/dev/null; then
    check "The Debian package" outside use_deb
  fi
  check "add_subdirectory" outside use_add_subdirectory
  check "The wheel" outside use_wheel
  check "pip install from a git URL" outside use_git_url
  check "The message for missing libraries" outside names_missing_libraries
}
