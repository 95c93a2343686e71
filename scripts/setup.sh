# Sourced by the scripts: installs what is missing, and builds. They run from the project's root.

# Each requirement is a Debian package and a command that succeeds if it is not needed.
build_requirements=(
  'build-essential: command -v cc'
  'cmake: command -v cmake'
  'ninja-build: command -v ninja'
  'pkg-config: command -v pkg-config'
  'libxxhash-dev: pkg-config --exists libxxhash'
  'libpcre2-dev: pkg-config --exists libpcre2-8'
  'libutf8proc-dev: pkg-config --exists libutf8proc'
  'libedit-dev: pkg-config --exists libedit'
  'nettle-dev: pkg-config --exists nettle'
  'libcurl4-openssl-dev: pkg-config --exists libcurl'
  'libevent-dev: pkg-config --exists libevent'
  'libcmocka-dev: pkg-config --exists cmocka'
  'ca-certificates: ! command -v apt-get || test -s /etc/ssl/certs/ca-certificates.crt'
)
python_requirements=(
  'python3-venv: python3 -c "import ensurepip, venv"'
  'locales: test -f /usr/share/i18n/locales/tr_TR'
  'python3-dev: test -f "$(python3 -c "import sysconfig as s; print(s.get_path(\"include\"))")/Python.h"'
)
browser_requirements=('chromium: ! grep -qsx ID=debian /etc/os-release || command -v chromium')
mpi_requirements=('libopenmpi-dev: pkg-config --exists ompi-c' 'openmpi-bin: command -v mpirun')
abi_requirements=('abigail-tools: command -v abidw')

venv=${TRIVET_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/trivet-tests/venv}
cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

say() {
  printf '== %s\n' "$*" >&2
}

install_missing() {
  local missing=() as_root=(env) requirement
  for requirement in "$@"; do
    eval "${requirement#*:}" >/dev/null 2>&1 || missing+=("${requirement%%:*}")
  done
  [ ${#missing[@]} -eq 0 ] && return 0

  [ "$(id -u)" -eq 0 ] || as_root=(sudo env)
  if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]}" >/dev/null; then
    say "Please install these packages (by their Debian names), and run this again:"
    printf '   %s\n' "${missing[@]}" >&2
    return 1
  fi

  # One broken package source fails the update, and need not stop the installation.
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The environment keeps a copy of the requirements that it was last filled from.
install_python_packages() {
  local installed=$venv/trivet-requirements.txt
  cmp -s tests/requirements.txt "$installed" && return 0

  say "Installing the Python oracles into $venv (several GB, once)"
  { [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"; } &&
    "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check \
      -r tests/requirements.txt &&
    cp tests/requirements.txt "$installed"
}

# build PRESET [TARGET...]. TRIVET_WERROR=ON makes warnings errors, and TRIVET_PYTHON=ON adds the
# Python package.
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING ${TRIVET_WERROR:+"-DTRIVET_WERROR=$TRIVET_WERROR"} \
    ${TRIVET_PYTHON:+"-DTRIVET_PYTHON=$TRIVET_PYTHON"} ${needs_mpi:+-DTRIVET_MPI=ON} \
    >/dev/null || return 1

  if [ -t 2 ]; then
    ninja -C "build/$preset" -j "$cores" "$@" >&2
  else
    ninja -C "build/$preset" -j "$cores" "$@" | sed '/^\[[0-9]*\/[0-9]*\] /d; /^ninja: Enter/d' >&2
    return "${PIPESTATUS[0]}"
  fi
}
