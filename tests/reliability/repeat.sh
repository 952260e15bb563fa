#!/usr/bin/env bash
# Runs the tests again and again, every other time with all cores loaded, and stops at the first failure.
# Usage: repeat.sh TIMES [ARGUMENTS OF CARGO TEST...]; by default all but the slow third-party tests.
set -euo pipefail
cd "$(dirname "$0")/../.."

times=${1:?how many times?}
shift
if [ $# -eq 0 ]; then
    set -- --lib
    for main in tests/*/main.rs; do
        name=$(basename "$(dirname "$main")")
        [ "$name" = interop ] || set -- "$@" --test "$name"
    done
fi

# The tests mostly wait, and more of them at once bring out more races.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-16}
log=$(mktemp)
loads=()
unload() {
    [ ${#loads[@]} -eq 0 ] || kill "${loads[@]}"
    loads=()
}
trap 'unload; rm -f "$log"' EXIT

for run in $(seq "$times"); do
    if ((run % 2 == 0)); then
        for _ in $(seq "$(getconf _NPROCESSORS_ONLN)"); do
            yes >/dev/null &
            loads+=($!)
        done
    fi
    SECONDS=0
    if ! cargo test --quiet "$@" >"$log" 2>&1; then
        cat "$log"
        echo "run $run failed"
        exit 1
    fi
    echo "run $run passed in $SECONDS s, beside ${#loads[@]} busy processes"
    unload
done
