#!/usr/bin/env bash
# Gives the folder and the keys under which the workflow's cache keeps the toolchain. A command that runs nothing gets none.
set -euo pipefail
# shellcheck source=action/command.sh
source "$(dirname "$0")/command.sh"

[[ ${INPUT_CACHE:-true} =~ ^(true|True|TRUE)$ && $(uname) == Linux ]] || exit 0
[[ ${INPUT_RERUN:-} =~ ^(true|True|TRUE)$ || $(command_of_inputs) =~ ^(check|run|rerun|record|eval|skill|critique|probe-dispatch)$ ]] || exit 0
# An older cowork has no toolchain.
status=$(cowork toolchain status --output-format json 2>/dev/null) || exit 0

# A cache cannot be changed, so the key names the parts, and a run that fetches one more saves a new one.
parts=$(jq --raw-output '.parts[] | select(.bytes).id' <<<"$status")
prefix=cowork-toolchain-$(jq --raw-output .id <<<"$status")-
{
    jq --raw-output '"path=\(.path)/\(.id)"' <<<"$status"
    echo "prefix=$prefix"
    [[ -z $parts ]] || echo "key=$prefix$(cksum <<<"$parts" | cut -d' ' -f1)"
} >>"$GITHUB_OUTPUT"
