name: cowork
description: Test Claude skills and plugins under the conditions of Claude Cowork (unofficial)
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: Any cowork command, such as check, run, rerun or replay. By default check, or replay for a path that has only cassettes
    default: ""
  rerun:
    description: Execute today's skill against the cassettes, in place of replaying them
    default: "false"
  path:
    description: The command's argument. For check, by default the checkout
    default: ""
  version:
    description: latest, a release's tag, or the path or URL of an archive; or the path of the program. By default, the Action's own release
    default: ""
  strict:
    description: Pass --strict to check, replay, lint, lint-skill and analyze-skill
    default: "false"
  fail-on-skill-drift:
    description: No effect, since a stale recording fails unless extra-args has --allow-stale
    default: "false"
  changed:
    description: For run and rerun, only the tests that the changes since this branch, tag or commit affect. If empty, all tests
    default: ""
  extra-args:
    description: More arguments, as a JSON array or split at whitespace
    default: ""
  summary:
    description: Append the report to the step's summary
    default: "true"
  cache:
    description: Keep Cowork's toolchain in the workflow's cache, for a command that runs the agent
    default: "true"
  anthropic-api-key:
    description: For a command that needs a real model
    default: ""

outputs:
  ok:
    description: The envelope's ok, or false if there is none
    value: ${{ steps.run.outputs.ok }}
  envelope-path:
    description: The file that holds the command's JSON
    value: ${{ steps.run.outputs.envelope-path }}
  summary-md:
    description: The report, in Markdown
    value: ${{ steps.run.outputs.summary-md }}

# Inputs reach the scripts as variables, so that no shell parses them.
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh"'
      env:
        INPUT_VERSION: ${{ inputs.version }}
        RELEASES: ${{ github.server_url }}/${{ github.action_repository || github.repository }}/releases
    - id: before
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/cache.sh"'
      env:
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_RERUN: ${{ inputs.rerun }}
        INPUT_PATH: ${{ inputs.path }}
    - id: restore
      if: steps.before.outputs.path
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.before.outputs.path }}
        key: ${{ steps.before.outputs.prefix }}
        restore-keys: ${{ steps.before.outputs.prefix }}
    - id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/run.sh"'
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_RERUN: ${{ inputs.rerun }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_FAIL_ON_SKILL_DRIFT: ${{ inputs.fail-on-skill-drift }}
        INPUT_CHANGED: ${{ inputs.changed }}
        INPUT_EXTRA_ARGS: ${{ inputs.extra-args }}
        INPUT_SUMMARY: ${{ inputs.summary }}
        INPUT_ANTHROPIC_API_KEY: ${{ inputs.anthropic-api-key }}
    - id: after
      if: ${{ !cancelled() && steps.before.outputs.path }}
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/cache.sh"'
      env:
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_RERUN: ${{ inputs.rerun }}
        INPUT_PATH: ${{ inputs.path }}
    - if: ${{ !cancelled() && steps.after.outputs.key && steps.after.outputs.key != steps.restore.outputs.cache-matched-key }}
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.after.outputs.path }}
        key: ${{ steps.after.outputs.key }}
