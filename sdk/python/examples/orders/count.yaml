# The model is scripted, so this needs no token.
fidelity: container
prompt: Count the orders.

model_script:
  - bash: |
      echo 2 > {{outputs}}/count.txt
  - say: There are two orders.

assert:
  - result: success
  - transcript_contains: two orders
