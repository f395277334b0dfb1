#!/usr/bin/env bash
# Builds the VS Code extension, with the SDK inside it, as target/packages/cowork.vsix. It needs Node 20.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

for package in sdk/typescript editors/vscode; do
    cd "$root/$package"
    [ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund --ignore-scripts
    npm run build
done
mkdir -p "$root/target/packages"
npx vsce package --no-dependencies --allow-missing-repository --out "$root/target/packages/cowork.vsix"
