# This fails on purpose: the script leaves out the second order, of 12.
fidelity: container
prompt: Add up the orders.

model_script:
  - bash: |
      echo '{"total": 30}' > {{outputs}}/total.json
  - say: The total is ready.

assert:
  - result: success
  - artifact_json: {artifact: outputs/total.json, path: total, equals: 42}
