#!/usr/bin/env bash
# Packs and lints the VS Code extension, installs it in real VS Code, and drives that in Chromium.
# It needs root, a built `cowork`, Chromium, iproute2 and micromamba.
# COWORK_SCREENSHOTS names a folder for the manual's pictures.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root"
# shellcheck source=.ci/jobs.sh
source .ci/jobs.sh
trap stop_jobs EXIT

export COWORK_HARNESS_CLI=${COWORK_HARNESS_CLI:-$root/target/debug/cowork}
export CODE_SERVER=${CODE_SERVER:-$root/target/code-server} COWORK_VSIX=$root/target/packages/cowork.vsix
if ! CHROMIUM=$(type -P "${CHROMIUM:-chromium}") || [ ! -x "$COWORK_HARNESS_CLI" ]; then
    echo "$0: it needs \`chromium\` on PATH or in CHROMIUM, and $COWORK_HARNESS_CLI from \`cargo build\`" >&2
    exit 1
fi
if grep -qE '"resolved": "[a-z+]+:' editors/vscode/package-lock.json; then
    echo "$0: package-lock.json names a registry; write it again with \`npm install\` in editors/vscode" >&2
    exit 1
fi

install_vscode() {
    [ -x "$CODE_SERVER/bin/code-server" ] ||
        micromamba create --quiet --yes --prefix "$CODE_SERVER" --channel conda-forge code-server=4.114.0
}

lint_extension() {
    npm --prefix editors/vscode run lint
}

start_job install_vscode
packaging/vsix.sh
COWORK_AGENT_BINARY=${COWORK_AGENT_BINARY:-$(.ci/agent.sh "$COWORK_HARNESS_CLI")}
export COWORK_AGENT_BINARY CHROMIUM
finish_job install_vscode

# The tests mostly wait for the window, so the linters work meanwhile.
start_job lint_extension
# VS Code's own extensions call home, so the tests get a network with nothing but loopback.
unshare --net sh -c 'ip link set lo up && npm --prefix editors/vscode test'
finish_job lint_extension
