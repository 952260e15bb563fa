#!/usr/bin/env bash
# Runs the tests again and again against the release binary, every other time with all cores loaded, and
# prints each failure. The slow tests of third-party programs are left out.
# Usage: repeat.sh TIMES
set -euo pipefail
cd "$(dirname "$0")/../.."

times=${1:?how many times?}
scripts/setup
cargo build --quiet --locked --release
mapfile -t suites < <(
    cargo test --locked --no-run 2>&1 | sed -n 's/^ *Executable .*(\(.*\))$/\1/p' |
        grep -Ev '/(interop|agent|differential|field|frameworks)-'
)

logs=$(mktemp -d)
loads=()
unload() {
    [ ${#loads[@]} -eq 0 ] || kill "${loads[@]}"
    loads=()
}
# The tests look for the debug binary, which cargo puts back at its next build.
trap 'unload; rm -rf "$logs" target/debug/rollcall' EXIT
ln -f target/release/rollcall target/debug/rollcall

failures=0
for run in $(seq "$times"); do
    if ((run % 2 == 0)); then
        for _ in $(seq "$(getconf _NPROCESSORS_ONLN)"); do
            yes >/dev/null &
            loads+=($!)
        done
    fi
    SECONDS=0
    # The tests mostly wait, and more of them at once bring out more races.
    running=()
    for suite in "${suites[@]}"; do
        "$suite" --quiet --test-threads 8 --skip conformance >"$logs/${#running[@]}" 2>&1 &
        running+=($!)
    done
    for index in "${!running[@]}"; do
        if ! wait "${running[index]}"; then
            cat "$logs/$index"
            echo "run $run failed in ${suites[index]}"
            failures=$((failures + 1))
        fi
    done
    echo "run $run took $SECONDS s, beside ${#loads[@]} busy processes"
    unload
done
echo "$failures suites failed in $times runs"
[ "$failures" = 0 ]
