fidelity: hostloop
session: {plugins: {local_plugins: [kit]}}
prompt: Write a note.
model_script:
  - skill: kit:go
  - write: {path: note.md, content: Hello}
  - Done.
assert:
  - skill_triggered: go
  - artifact_text: {artifact: outputs/note.md, contains: [Hello]}
