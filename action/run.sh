#!/usr/bin/env bash
# Runs the command that the inputs describe, reports however it ends, and exits as it did.
set -euo pipefail
# shellcheck source=action/command.sh
source "$(dirname "$0")/command.sh"

envelope=cowork-harness-envelope.json
command=$(command_of_inputs)

# An early exit must not leave the outputs unset, or an earlier step's envelope in place.
rm -f $envelope
echo "ok=false" >>"$GITHUB_OUTPUT"

fail() {
    echo "::error title=cowork::$1" >&2
    exit 2
}

# A misspelt `strict` would otherwise weaken the test in silence.
is_on() {
    case $2 in
    true | True | TRUE) return 0 ;;
    false | False | FALSE | "") return 1 ;;
    *) fail "The input '$1' must be true or false." ;;
    esac
}

[[ -n ${INPUT_PATH:-} || $command == check ]] || fail "The input 'path' is required."
if is_on rerun "${INPUT_RERUN:-}"; then
    [[ $command == replay || $command == rerun ]] || fail "The input 'rerun' takes the place of replay, and 'command' names another."
    command=rerun
fi
arguments=("$command" "${INPUT_PATH:-.}" --output-format json)
if is_on strict "${INPUT_STRICT:-}" && [[ $command =~ ^(check|replay|rerun|lint|lint-skill|analyze-skill)$ ]]; then
    arguments+=(--strict)
fi
if is_on fail-on-skill-drift "${INPUT_FAIL_ON_SKILL_DRIFT:-}" && [[ $command =~ ^(replay|rerun)$ ]]; then
    arguments+=(--fail-on-skill-drift)
fi
if [[ -n ${INPUT_CHANGED:-} ]]; then
    [[ $command == run || $command == rerun ]] || fail "The input 'changed' is for run and rerun."
    arguments+=("--changed=$INPUT_CHANGED")
fi
is_on summary "${INPUT_SUMMARY:-true}" && step_summary=$GITHUB_STEP_SUMMARY || step_summary=/dev/null

scratch=$(mktemp -d "$RUNNER_TEMP/cowork.XXXXXX")
split='if test("^\\s*\\[") then fromjson[] | tostring else splits("\\s+") | select(. != "") end'
jq --null-input --join-output "env.INPUT_EXTRA_ARGS // \"\" | ($split) + \"\\u0000\"" >"$scratch/extra" ||
    fail "The input 'extra-args' starts with [ and is no JSON array."
while IFS= read -r -d '' argument; do
    arguments+=("$argument")
done <"$scratch/extra"

if [[ -n ${INPUT_ANTHROPIC_API_KEY:-} ]]; then
    export ANTHROPIC_API_KEY=$INPUT_ANTHROPIC_API_KEY
fi
code=0
cowork "${arguments[@]}" >$envelope || code=$?

if ! jq --exit-status '.ok | type == "boolean"' $envelope >/dev/null 2>&1 ||
    ! cowork report $envelope --markdown "$scratch/summary.md"; then
    echo "### cowork exited with $code, and gave no report; the step's log says more" >"$scratch/summary.md"
fi
cat "$scratch/summary.md" >>"$step_summary"

# The report holds a run's text, which must not be able to end the value.
delimiter=cowork-$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
{
    jq --exit-status '.ok == true' $envelope >/dev/null 2>&1 && [[ -s $envelope ]] && echo "ok=true"
    echo "envelope-path=$PWD/$envelope"
    echo "summary-md<<$delimiter"
    cat "$scratch/summary.md"
    echo "$delimiter"
} >>"$GITHUB_OUTPUT"
exit $code
