#!/usr/bin/env bash
# Usage: newest-agent.sh [VERSION]
# Runs the examples on the newest published agent, or on that version, to find what Desktop's next release will break.
# It needs Linux, npm, jq and a built cowork, which COWORK_CLI may name. No model is called.
set -euo pipefail
cd "$(dirname "$0")/.."
cowork=$(realpath "${COWORK_CLI:-target/debug/cowork}")
package=@anthropic-ai/claude-code-linux-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')

scratch=$(mktemp -d)
clean=(env -i HOME="$scratch" PATH="$PATH" XDG_CACHE_HOME="$PWD/target/tmp" COWORK_SANDBOX=native COWORK_AGENT_BINARY="$scratch/package/claude")
trap '"${clean[@]}" "$cowork" daemon stop --force >/dev/null 2>&1 || true; rm -rf "$scratch"' EXIT

.ci/agent.sh "$cowork" >/dev/null
tarball=$(cd "$scratch" && npm pack --silent --ignore-scripts "$package@${1:-latest}") ||
    { echo "npm cannot download $package@${1:-latest}" >&2 && exit 2; }
tar -xzf "$scratch/$tarball" -C "$scratch"
version=$(jq --raw-output .version "$scratch/package/package.json")

# Cowork has run the agent in both places, and each has a shell tool of its own.
code=0
for tier in hostloop container; do
    echo "== The scenarios at $tier, on agent $version"
    cp -R examples "$scratch/$tier"
    sed -i '/^fidelity:/d; $a fidelity: '$tier "$scratch/$tier"/scenarios/*.yaml
    "${clean[@]}" "$cowork" run "$scratch/$tier/scenarios" || code=1
done
echo "== The cassettes, on agent $version"
"${clean[@]}" "$cowork" rerun examples/cassettes || code=1

ran=$(find "$scratch/.cowork-harness" -name events.jsonl -exec cat {} + |
    jq --raw-output 'select(.subtype == "init").claude_code_version' | sort -u)
[[ $ran == "$version" ]] || { echo "The runs used agent '$ran', and not $version" >&2 && exit 1; }
exit $code
