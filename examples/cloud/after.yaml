# yaml-language-server: $schema=../../schema/scenario.schema.json
# The skill of before.yaml, mended: its script is given its paths, and the result is handed over. It passes on both lanes.
fidelity: cowork
lane: [local, remote]
session:
  uploads: [../data/changes.txt]
  skills:
    local: [after/word-count]

prompt: How many words has the file that I uploaded?

model_script:
  - skill: word-count
  - bash: python3 {{skill_dir}}/scripts/count.py {{outputs}}/counts.json {{uploads}}/changes.txt
  - present: "{{outputs}}/counts.json"
  - say: The count is in counts.json.

assert:
  - user_visible_artifact: outputs/counts.json
  - artifact_json: {artifact: outputs/counts.json, path: words, equals: 28}
