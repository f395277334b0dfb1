#!/usr/bin/env bash
# Usage: run.sh [TARGET [SECONDS [OPTION...]]]
# Fuzzes one target, or `all` in turn, for a minute each. It needs stable Rust, a C++ compiler and `cargo install cargo-fuzz`.
# Options go to `cargo fuzz run`: --dev builds sooner and runs slower. An input that fails is left in fuzz/artifacts.
set -euo pipefail
cd "$(dirname "$0")"
targets=${1:-all} seconds=${2:-60}
[[ $targets != all ]] || targets=$(cargo fuzz list)

# The product's own versions of its libraries. Cargo adds those of the fuzzer.
[[ Cargo.lock -nt ../Cargo.lock ]] || cp ../Cargo.lock .

for target in $targets; do
    # New inputs go to the first folder, and the rest are only read.
    inputs=("corpus/$target")
    mkdir -p "${inputs[0]}"
    [[ ! -d seeds/$target ]] || inputs+=("seeds/$target")
    [[ $target != yaml ]] || inputs+=(../examples/scenarios)
    # The sanitizers need nightly Rust, and these parsers have no unsafe code of ours.
    cargo fuzz run --sanitizer none "${@:3}" "$target" "${inputs[@]}" -- -max_total_time="$seconds" -timeout=20
done
