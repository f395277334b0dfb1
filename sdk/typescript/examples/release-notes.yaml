# The model's turns are scripted, so this needs no token.
fidelity: cowork
prompt: Draft the release notes.
model_script:
  - ask: {question: Who are the notes for?, options: [Engineers, Customers]}
  - write: {path: "{{outputs}}/notes.md", content: "# Release notes\n"}
  - The notes are ready.
assert:
  - file_exists: outputs/notes.md
