fidelity: container
session: {plugins: {local_plugins: [kit]}}
lane: remote
prompt: Write a note.
model_script:
  - skill: kit:go
  - bash: echo Hello > {{outputs}}/note.md; wc -c < {{outputs}}/note.md
  - Done.
assert:
  - skill_triggered: go
  - file_exists: outputs/note.md
