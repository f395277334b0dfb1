# The model is scripted, so this needs no token.
fidelity: container
prompt: Count the orders.

model_script:
  - bash: |
      echo '{"orders": 2}' > {{outputs}}/count.json
  - say: There are two orders.

assert:
  - result: success
  - artifact_json: {artifact: outputs/count.json, path: orders, equals: 2}
