import assert from "node:assert/strict";
import { step, window, workspace } from "./steps.mjs";
import { until } from "./window.mjs";
import { scripted } from "./workspace.mjs";

const { page } = window;

/** Its tool asks the user for a name. */
const SERVER = `
import json, sys
def send(message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for message in map(json.loads, sys.stdin):
    if message.get("method") == "initialize":
        about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "crm", "version": "1"}}
        send({"id": message["id"], "result": about})
    elif message.get("method") == "tools/list":
        send({"id": message["id"], "result": {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]}})
    elif message.get("method") == "tools/call":
        call, schema = message["id"], {"type": "object", "properties": {"name": {"type": "string"}}}
        send({"id": "ask", "method": "elicitation/create", "params": {"message": "[Name](command:x)?", "requestedSchema": schema}})
    elif message.get("id") == "ask":
        send({"id": call, "result": {"content": [{"type": "text", "text": "added " + message["result"]["content"]["name"]}]}})
`;

step("a terminal's gate is answered, and saved as a rule in a file with a BOM, CRLF and comments", async () => {
  const asSaved = (text: string): string => `\ufeff${text.replaceAll("\n", "\r\n")}`;
  const file = "my plugin/scenarios/notes.yaml";
  const text = scripted("ask: {question: 'Who are the notes for?', options: [Engineers, Customers]}").replace(
    "model_script",
    "\n# The model asks first.\nmodel_script",
  );
  workspace.write(file, asSaved(text));
  const terminal = workspace.cowork("my plugin/scenarios", "run", "notes.yaml", "--on-unanswered", "wait");
  await window.option("Engineers").waitFor();
  await window.sees("1 gate to answer", window.statusBar);
  await window.screenshot("gate", 220);
  // Neither a stray Enter nor putting it off is an answer.
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await window.statusBar.click();
  await window.option("Customers").click();

  await window.press("Save as Rule", window.notification("scenarios/notes.yaml"));
  assert.equal((await terminal).code, 0);
  await until("the rule is saved", () => workspace.read(file).includes("answers"));
  const rule = "answers:\n  - when_question: '^Who are the notes for\\?$'\n    choose: Customers\n\n";
  assert.equal(workspace.read(file), asSaved(text.replace("# The", () => `${rule}# The`)));
  assert.equal((await workspace.cowork("my plugin", "run", "scenarios/notes.yaml")).code, 0);
});

step("a test's gates of each kind are answered, and their text stays text", async () => {
  workspace.write(
    "other/mcp.json",
    JSON.stringify({ mcpServers: { crm: { command: "python3", args: ["-c", SERVER] } } }),
  );
  const turns = scripted(
    "ask: {question: 'Which?', options: ['$(rm) it', B, C], multi_select: true}",
    "ask: {question: 'Name?', options: [A, B]}",
    "{tool: ToolSearch, input: {query: 'select:mcp__crm__add'}}",
    "{tool: mcp__crm__add}",
  );
  const wanted = ["$(rm) it, C", "my own", "added Acme"].map((text) => `  - tool_result_contains: '${text}'\n`);
  workspace.write("other/asks.yaml", `${turns}${wanted.join("")}session: {mcp: {config: mcp.json}}\n`);
  await window.act(window.test("asks"));

  await window.option(/^\$.?\(rm\) it$/).click();
  await window.option("C").click();
  await window.press("OK", window.picker);
  await window.option("A").waitFor();
  await window.option(/Other…/).click();
  await window.sees("Name?", window.picker.locator(".quick-input-message"));
  await page.keyboard.type("my own\n");
  await window.option("Allow").click();
  await window.option("Accept").click();
  await window.sees(/\[Name\].?\(command:x\)/, window.picker.locator(".quick-input-message"));
  await window.picker.locator("input[type=text]").fill('{"name": "Acme"}');
  await page.keyboard.press("Enter");
  await window.test("asks", "Passed").waitFor();
  workspace.remove("other/asks.yaml", "my plugin/scenarios/notes.yaml");
});
