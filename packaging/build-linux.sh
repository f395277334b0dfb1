#!/usr/bin/env bash
# Builds the release programs in Ubuntu 22.04, with this machine's rustup, so that they run wherever glibc is as old as there.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo_home=${CARGO_HOME:-$HOME/.cargo}
toolchain=$(rustc --print sysroot)
mkdir -p "$cargo_home"

docker run --rm --user "$(id -u):$(id -g)" --workdir "$PWD" \
    --volume "$PWD:$PWD" --volume "$cargo_home:$cargo_home" --volume "$toolchain:$toolchain:ro" \
    --env CARGO_HOME="$cargo_home" --env PATH="$toolchain/bin:/usr/bin:/bin" \
    buildpack-deps:jammy cargo build --locked --profile dist --bins
packaging/check-glibc.sh 2.35 target/dist/cowork target/dist/coworkd
