# yaml-language-server: $schema=../../schema/scenario.schema.json
# A skill that asks the user a question, and uses a sub-agent.
fidelity: cowork
session: ../sessions/release-notes.yaml

prompt: Draft release notes from changes.txt.

answers:
  - when_question: who .* for
    choose: Customers

model_script:
  - skill: release-notes:draft
  - ask:
      question: Who are the notes for?
      options: [Engineers, Customers]
  - bash: python3 {{skill_dir}}/scripts/draft.py {{uploads}}/changes.txt customers {{outputs}}/notes.md
  - agent:
      type: release-notes:proofreader
      prompt: Proofread {{outputs}}/notes.md for customers.
      turns:
        - read: "{{outputs}}/notes.md"
        - say: It reads well.
  - say: The notes are ready. [View them](computer://{{outputs}}/notes.md)

assert:
  - result: success
  - question_asked: who .* for
  - gate_answers_delivered: true
  - tool_no_error: Skill|Bash|Agent
  - subagent_dispatched: proofreader
  - subagent_tool_absent: Write
  - artifact_text:
      artifact: outputs/notes.md
      contains: ["## New", Export a board as PDF]
      not_contains: [job queue]
