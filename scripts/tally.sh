# Sourced by the scripts, after setup.sh: runs tests and checks, and counts their results.
#
# The tally is a file with a line "PASSED FAILED SKIPPED NAME" for each thing that ran. A script that
# another one calls adds to its caller's tally, and leaves the last line to it.

if [ -z "${TRIVET_RESULTS:-}" ]; then
  TRIVET_RESULTS=$(mktemp -d)
  export TRIVET_RESULTS
  touch "$TRIVET_RESULTS/tally"
  owns_tally=1
  trap 'rm -rf "$TRIVET_RESULTS"' EXIT
fi

record() {
  echo "$*" >>"$TRIVET_RESULTS/tally"
}

# check NAME COMMAND...: one result.
check() {
  local name=$1
  shift
  say "$name (at $SECONDS s)"
  if "$@"; then
    record 1 0 0 "$name"
  else
    record 0 1 0 "$name"
    return 1
  fi
}

# The same for a step that is no test in itself, so that only its failure counts.
prepare() {
  local name=$1
  shift
  say "$name (at $SECONDS s)"
  "$@" || { record 0 1 0 "$name" && return 1; }
}

# record_run NAME STATUS PASSED FAILED SKIPPED. A program that fails without naming a test, as in a
# crash or a leak, or that runs no test at all, counts as one failure.
record_run() {
  local failed=$4
  if [ "$failed" -eq 0 ] && { [ "$2" -ne 0 ] || [ $(($3 + $5)) -eq 0 ]; }; then
    failed=1
  fi
  record "$3" "$failed" "$5" "$1"
  [ "$failed" -eq 0 ]
}

run_cmocka() {
  local program=$1 log status=0 results
  log=$(mktemp "$TRIVET_RESULTS/log.XXXXXX")
  CMOCKA_MESSAGE_OUTPUT=TAP ${launcher:-} "$program" >"$log" 2>&1 </dev/null || status=$?

  results=$(awk '/^(not )?ok [0-9]+.*# SKIP/ {skipped++; next}
                 /^ok [0-9]/ {passed++}
                 /^not ok [0-9]/ {failed++}
                 END {print passed + 0, failed + 0, skipped + 0}' "$log")
  if record_run "$program" "$status" $results; then
    echo "ok      $program (${results%% *})"
  else
    echo "FAILED  $program (exit status $status)"
    grep -v '^ok [0-9]' "$log"
  fi
}

# The targets of the C tests whose files match a pattern, such as '*_test.c'.
c_tests() {
  (cd tests && find . -name "$1") | sed 's|^\./||; s|\.c$||; s|/|_|g' | sort
}

# run_c_tests PRESET PATTERN
run_c_tests() {
  say "C tests, $1 build (at $SECONDS s)"
  export -f run_cmocka record_run record
  c_tests "$2" | xargs -P "$cores" -I '{}' bash -c 'run_cmocka "$1"' - "build/$1/tests/{}"
}

junit_count() {
  grep -o '<testsuite [^>]*' "$TRIVET_RESULTS/pytest.xml" 2>/dev/null |
    sed -n "s/.* $1=\"\([0-9]*\)\".*/\1/p" | grep . || echo 0
}

# pytest's own summary is left out, so that the output has one count.
run_python_tests() {
  local status=0 failed skipped
  say "Comparisons with Python oracles (at $SECONDS s)"
  "$venv/bin/python" -m pytest -qq --junitxml="$TRIVET_RESULTS/pytest.xml" "$@" || status=$?

  failed=$(($(junit_count failures) + $(junit_count errors)))
  skipped=$(junit_count skipped)
  record_run pytest "$status" $(($(junit_count tests) - failed - skipped)) "$failed" "$skipped"
}

# Ends the script, with status 1 if anything failed.
finish() {
  if [ -z "${owns_tally:-}" ]; then
    exit 0
  fi

  awk '{passed += $1; failed += $2; skipped += $3}
       $2 > 0 {$1 = $2 = $3 = ""; print "FAILED:" substr($0, 3)}
       END {
         printf "%d passed, %d failed", passed, failed
         print (skipped > 0 ? ", " skipped " skipped" : "")
         exit failed > 0
       }' "$TRIVET_RESULTS/tally"
  exit
}
