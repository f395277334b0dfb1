# yaml-language-server: $schema=../../schema/scenario.schema.json
# This one passes locally and FAILS in the cloud: its script looks under /sessions, and nothing sends the result.
# after.yaml has the mended skill.
fidelity: cowork
lane: [local, remote]
session:
  uploads: [../data/changes.txt]
  skills:
    local: [before/word-count]

prompt: How many words has the file that I uploaded?

model_script:
  - skill: word-count
  - bash: python3 {{skill_dir}}/scripts/count.py
  - say: The count is in counts.json.

assert:
  - user_visible_artifact: outputs/counts.json
  - artifact_json: {artifact: outputs/counts.json, path: words, equals: 28}
