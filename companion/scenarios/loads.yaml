# The companion skill is offered and loads. tests/e2e/manual.rs runs every command that it teaches.
fidelity: cowork
session:
  plugins: {local_plugins: [..]}
prompt: Test my skill under Cowork's conditions.
model_script:
  - skill: cowork-testing:cowork
  - bash: grep -c 'cowork run' {{skill_dir}}/SKILL.md
  - Done.
assert:
  - skill_available: ^cowork-testing:cowork$
  - tool_no_error: Skill|Bash
