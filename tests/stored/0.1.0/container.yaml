fidelity: container
session: {plugins: {local_plugins: [kit]}}
prompt: Write a note.
model_script:
  - skill: kit:go
  - bash: echo Hello > {{outputs}}/note.md; wc -c < {{outputs}}/note.md
  - Done.
assert:
  - skill_triggered: go
  - artifact_text: {artifact: outputs/note.md, contains: [Hello]}
