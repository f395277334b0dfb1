#!/usr/bin/env bash
# Builds the Python wheel into target/packages, then type-checks and tests it. Arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

cli=${COWORK_HARNESS_CLI:-$root/target/debug/cowork}
if [ ! -x "$cli" ]; then
    echo "$cli is no executable: run 'cargo build' first, or set COWORK_HARNESS_CLI" >&2
    exit 2
fi
agent=${COWORK_AGENT_BINARY:-$("$root/.ci/agent.sh" "$cli")}
if [ ! -x "$agent" ]; then
    echo "$agent is no executable: mend or unset COWORK_AGENT_BINARY" >&2
    exit 2
fi
# The tests change directory.
COWORK_HARNESS_CLI=$(realpath "$cli")
COWORK_AGENT_BINARY=$(realpath "$agent")
export COWORK_HARNESS_CLI COWORK_AGENT_BINARY PIP_DISABLE_PIP_VERSION_CHECK=1

venv=$root/target/python-sdk
packages=$root/target/packages
cd "$root/sdk/python"
python3 -m venv --clear "$venv"
rm -f "$packages"/cowork_sdk-*.whl
"$venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$packages" .
"$venv/bin/pip" install --quiet "$packages"/cowork_sdk-*.whl pytest mypy types-grpcio types-protobuf

# The generated code is not ours to mend, but what uses it is checked against it.
"$venv/bin/mypy" --strict --cache-dir "$root/target/mypy-python-sdk" --exclude /v1/ --follow-imports silent src examples
"$venv/bin/pytest" -p no:cacheprovider "$@"
