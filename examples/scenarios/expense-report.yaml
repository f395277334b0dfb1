# yaml-language-server: $schema=../../schema/scenario.schema.json
# A skill whose bundled script makes a JSON deliverable.
fidelity: cowork
session:
  uploads: [../data/expenses.csv]
  plugins:
    local_plugins: [../plugins/expenses]

prompt: Make an expense report from the file that I uploaded.

# Remove this block, and a real model takes these turns.
model_script:
  - skill: expenses:report
  - bash: python3 {{skill_dir}}/scripts/total.py {{uploads}}/expenses.csv {{outputs}}/report.json
  - say: You spent 547.45, mostly on lodging. [View the report](computer://{{outputs}}/report.json)

assert:
  - result: success
  - skill_triggered: expenses:report
  - tool_no_error: Skill|Bash
  - user_visible_artifact: outputs/report.json
  - artifact_json: {artifact: outputs/report.json, path: total, equals: 547.45}
  - artifact_json: {artifact: outputs/report.json, path: categories.meals, equals: 64.85}
  - computer_links_resolve: true
  - input_unmodified: uploads/*
  - no_delete_in_outputs: true
