fidelity: cowork
timeout_ms: 1e3
session:
  uploads: [in.txt]
  folders: [{from: notes, mode: r}]
  plugins: {local_plugins: [plugin]}
  egress: {extra_allow: ["*.a.test"]}
prompt: |
  Go.
answers:
  - {when_question: &who "who .* for", choose: Yes}
expect_denied: [b.test]
model_script:
  - skill: p:a
  - ask: {question: Who?, options: [A, B]}
  - bash: ls {{outputs}}
  - {tool: Glob, input: {pattern: "*"}, fails: true}
  - agent: {type: w, prompt: Read., turns: [{say: Read.}]}
  - say: Done.
assert:
  - result: success
  - question_asked: *who
  - tool_called: mcp__*
  - max_cost_usd: 0.5
  - input_unmodified: "**"
  - artifact_json: {artifact: outputs/a.json, path: n.0, equals: {a: [1, null]}}
  - artifact_text: {artifact: outputs/a.md, contains: [é], not_matches: '\p{L}$'}
  - question_options: {equals: [A, B], order: any}
