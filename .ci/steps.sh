# Sourced by .ci/run: the steps that are more than one command.

clang_requirements=(
  'git: command -v git'
  'clang: command -v clang'
  'clang-format: command -v clang-format'
  'clang-tidy: command -v clang-tidy'
  'libclang-rt-dev: ls "$(clang -print-runtime-dir)"/libclang_rt.tsan*'
)

# The project's files that match the patterns, committed or not.
project_files() {
  git ls-files --cached --others --exclude-standard -- "$@"
}

check_format() {
  project_files '*.c' '*.h' | xargs -P "$cores" -n 100 clang-format --dry-run --Werror
}

# Every file that is compiled for this processor, and with them the headers. The commands are GCC's,
# and may have flags that mean nothing to Clang.
check_tidy() {
  sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' build/release/compile_commands.json | sort -u |
    tr '\n' '\0' | xargs -0 -P "$cores" -n 8 clang-tidy --quiet -p build/release \
    --extra-arg=-Wno-unused-command-line-argument 2>&1 |
    grep -v ' warnings\{0,1\} generated\.$'
  return "${PIPESTATUS[3]}"
}

check_types() {
  project_files '*.py' '*.pyi' ':!tests' | xargs "$venv/bin/mypy" --no-error-summary
}

# Clang 14's sanitizers cannot start under the wider address randomization of recent kernels. This
# prints the command that turns it off, where that is allowed.
without_randomization() {
  setarch -R true 2>/dev/null && echo "setarch -R"
}

# run_sanitized PRESET PATTERN
run_sanitized() {
  local -x launcher
  launcher=$(without_randomization)
  prepare "Build with the $1 preset" build "$1" $(c_tests "$2") && run_c_tests "$1" "$2"
}

# run_fuzzers PRESET FLAG [TARGET...]. With the flag -runs=0, they only replay their seeds.
run_fuzzers() {
  local preset=$1 flag=$2 folder=build/$1 target
  shift 2
  prepare "Fuzz targets" build "$preset" fuzz &&
    prepare "Their seeds" "$venv/bin/python" tests/fuzz/seeds.py "$folder/corpus" "$@" || return

  mkdir -p "$folder/found"
  for target in ${*:-$(ls "$folder/corpus")}; do
    "$venv/bin/python" tests/fuzz/dictionary.py "$target" >"$folder/dictionary"
    TRIVET_FUZZ_TARGET=$target check "Fuzz target $target" $(without_randomization) \
      "$folder/tests/fuzz" "$flag" -verbosity=0 -print_funcs=0 -timeout=60 "-dict=$folder/dictionary" \
      "-artifact_prefix=$folder/found/$target-" "$folder/corpus/$target"
  done
}
