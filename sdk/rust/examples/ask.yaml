# No rule answers the question, so it waits for the driving agent.
fidelity: cowork
prompt: Draft the release notes.
model_script:
  - ask: {question: Who are the notes for?, options: [Engineers, Customers]}
  - Done.
assert:
  - tool_result_contains: Customers
  - gate_answers_delivered: true
