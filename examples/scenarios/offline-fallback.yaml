# yaml-language-server: $schema=../../schema/scenario.schema.json
# A skill that falls back when Cowork's network refuses it.
fidelity: cowork
session:
  plugins:
    local_plugins: [../plugins/holidays]

prompt: What is the first working day after 2026-12-24?

model_script:
  - skill: holidays:next-workday
  - bash: python3 {{skill_dir}}/scripts/next_workday.py 2026-12-24 {{outputs}}/workday.json
  - say: It is 29 December. The online calendar was out of reach, so I used the bundled list.

assert:
  - result: success
  - egress_denied: calendar.example.com
  - tool_no_error: Skill|Bash
  - artifact_json: {artifact: outputs/workday.json, path: source, equals: bundled}
  - artifact_json: {artifact: outputs/workday.json, path: workday, equals: 2026-12-29}
