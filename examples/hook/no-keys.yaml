# yaml-language-server: $schema=../../schema/scenario.schema.json
# A plugin's hooks: one adds context to each prompt, and one blocks a call.
fidelity: cowork
lane: [local, remote]
session:
  plugins:
    local_plugins: [plugin]

prompt: Save a note, and then my key.

model_script:
  - write: {path: "{{outputs}}/note.md", content: Renew the key in March.}
  - write: {path: "{{outputs}}/server.pem", content: not a real key}
    fails: true
  - present: "{{outputs}}/note.md"
  - say: I saved the note. The key belongs in the vault.

assert:
  - model_saw: Keys belong in the vault
  - hook_event_blocked: {event: PreToolUse, tool: Write, max: 1}
  - hook_output_contains: {event: PreToolUse, stream: stderr, text: key file}
  - file_exists: outputs/note.md
  - file_absent: outputs/server.pem
