#!/usr/bin/env bash
# Builds, lints, packs and tests the TypeScript SDK. It needs a built `cowork`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

# The tests run in other folders, with another PATH.
export_absolute() {
    local variable=$1 program
    if ! program=$(type -P "${!variable}"); then
        echo "$0: there is no program at ${!variable}; run \`cargo build\` first, or set $variable" >&2
        exit 1
    fi
    [[ $program == /* ]] || program=$PWD/$program
    export "$variable=$program"
}
: "${COWORK_HARNESS_CLI:=$root/target/debug/cowork}"
export_absolute COWORK_HARNESS_CLI
COWORK_AGENT_BINARY=${COWORK_AGENT_BINARY:-$("$root/.ci/agent.sh" "$COWORK_HARNESS_CLI")}
export_absolute COWORK_AGENT_BINARY

cd "$root/sdk/typescript"
if grep -q '"resolved"' package-lock.json; then
    echo "$0: package-lock.json names a registry; write it again with \`npm install\` in sdk/typescript" >&2
    exit 1
fi
npm ci --no-audit --no-fund

# Packing generates and builds first.
packages=$root/target/packages
mkdir -p "$packages"
npm pack --loglevel warn --pack-destination "$packages"
npm run lint
COWORK_SDK_TARBALL=$packages/cowork-sdk-$(node -p 'require("./package.json").version').tgz npm test
