# The model is scripted, so this needs no token. No rule answers its questions: that is left to drive.py.
fidelity: cowork
prompt: Plan the release notes.

model_script:
  - ask: {question: Who are the notes for?, options: [Engineers, Customers]}
  - ask: {question: Which format?, options: [Markdown, PDF]}
  - bash: echo planned > {{outputs}}/plan.txt
  - say: The plan is ready.

assert:
  - gate_answers_delivered: true
  - file_exists: outputs/plan.txt
