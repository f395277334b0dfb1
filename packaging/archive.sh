#!/usr/bin/env bash
# Usage: archive.sh [BIN_DIR [OUT_DIR]]
# Packs the built programs, with man pages and completions, in a release archive that unpacks into a prefix.
# By default they are those of `cargo build --profile dist`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=packaging/platform.sh
source "$root/packaging/platform.sh"
programs=${1:-$root/target/dist}
out=${2:-$root/target/packages}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
prefix=$stage/cowork
share=$prefix/share
mkdir -p "$out" "$prefix/bin" "$share"/{doc/cowork,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
install "$programs/cowork" "$programs/coworkd" "$prefix/bin"
cp "$root/LICENSE" "$root/README.md" "$share/doc/cowork"
cp -R "$root/kubernetes" "$share/doc/cowork"
"$prefix/bin/cowork" man --out "$share/man/man1" 2>/dev/null
"$prefix/bin/cowork" completions bash >"$share/bash-completion/completions/cowork"
"$prefix/bin/cowork" completions zsh >"$share/zsh/site-functions/_cowork"
"$prefix/bin/cowork" completions fish >"$share/fish/vendor_completions.d/cowork.fish"

tar -czf "$out/$ARCHIVE" -C "$stage" cowork
(cd "$out" && shasum -a 256 "$ARCHIVE" >"$ARCHIVE.sha256")
echo "$out/$ARCHIVE"
