# yaml-language-server: $schema=../../schema/scenario.schema.json
# A skill that calls a connector. The mocks stand in for the CRM, under the plugin's own tool names.
fidelity: cowork
lane: [local, remote]
session:
  plugins:
    local_plugins: [plugin]
  mcp:
    mocks: mocks

prompt: Chase account acct-7 on 2027-02-01.

model_script:
  - skill: sales:follow-up
  - {tool: mcp__plugin_sales_crm__get_account, input: {id: acct-7}}
  - {tool: mcp__plugin_sales_crm__create_task, input: {owner: north-team, due: 2027-02-01}, fails: true}
  - {tool: mcp__plugin_sales_crm__create_task, input: {owner: north-team, due: 2027-02-01}}
  - say: North team will chase Example Ltd on 1 February.

assert:
  - connector_available: crm
  - tool_called: {tool: "*get_account", result: {matches: Example Ltd}}
  - tool_called: {tool: "*create_task", result: {is_error: false}, count: {max: 1}}
