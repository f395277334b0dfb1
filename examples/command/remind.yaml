# yaml-language-server: $schema=../../schema/scenario.schema.json
# A slash command with arguments, used twice in one conversation.
fidelity: cowork
session:
  plugins:
    local_plugins: [plugin]

prompt: /billing:remind INV-7 friendly
follow_ups:
  - /billing:remind INV-7 firm

model_script:
  - Here is a friendly reminder.
  - Here is a firm one.

assert:
  - skill_triggered: billing:remind
  - model_saw: Draft a friendly reminder for invoice INV-7.
  - model_saw: Draft a firm reminder for invoice INV-7.
  - model_did_not_see: {matches: '\$(invoice|tone)'}
