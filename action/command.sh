# shellcheck shell=bash
# The command for inputs that may name none. Workflows that were written for cowork-harness name only their cassettes.
command_of_inputs() {
    local path=${INPUT_PATH:-.} found
    if [[ -n ${INPUT_COMMAND:-} ]]; then
        echo "$INPUT_COMMAND"
        return
    fi
    [[ $path == /* ]] || path=./$path
    found=$(find "$path" -name node_modules -prune -o \( -name SKILL.md -o -name .claude-plugin -o -name '*.json' \) -print 2>/dev/null || true)
    if [[ ${INPUT_RERUN:-} =~ ^(true|True|TRUE)$ || $found == *.json* && $found != *SKILL.md* && $found != *.claude-plugin* ]]; then
        echo replay
    else
        echo check
    fi
}
