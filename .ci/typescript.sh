#!/usr/bin/env bash
# Builds, lints, packs and tests the TypeScript SDK. It needs a built `cowork` and the agent: `cargo test` leaves both.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

agents=("$root"/target/tmp/cowork/agents/*/claude)
: "${COWORK_HARNESS_CLI:=$root/target/debug/cowork}" "${COWORK_AGENT_BINARY:=${agents[0]}}"
for variable in COWORK_HARNESS_CLI COWORK_AGENT_BINARY; do
    if ! program=$(type -P "${!variable}"); then
        echo "$0: there is no program at ${!variable}; run \`cargo test\` first, or set $variable" >&2
        exit 1
    fi
    # The tests run in other folders, with another PATH.
    [[ $program == /* ]] || program=$PWD/$program
    export "$variable=$program"
done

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
