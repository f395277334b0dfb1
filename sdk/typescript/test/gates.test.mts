import assert from "node:assert/strict";
import { after, test } from "node:test";
import type { Answer } from "cowork-sdk";
import { MCP_SERVER } from "./mcp-server.mjs";
import { Project } from "./project.mjs";
import { ASK, collect, finishOf, first, openGate, WAIT } from "./streams.mjs";

const project = new Project();
after(project.remove);
const client = await project.connect();
const scenario = project.scenario("ask.yaml", ASK);

test("a live gate takes the first answer that fits", async () => {
  const { runId } = await client.startRun({ scenario, onUnanswered: WAIT });
  const gate = await openGate(client, runId);
  assert.equal(gate.questions?.questions[0]?.question, "Which?");

  await assert.rejects(client.answerGate(gate, { labels: ["Green"] }), { code: "INVALID_ARGUMENT", message: /Green/ });
  assert.deepEqual(await client.answerGate(gate, { labels: ["blue"] }, { byHuman: true }), {
    answers: { "Which?": "Blue" },
    rulesJson: [JSON.stringify({ when_question: "^Which\\?$", choose: "Blue" })],
  });
  await assert.rejects(client.answerGate(gate, { labels: ["Red"] }), { code: "ALREADY_EXISTS" });

  const finished = await finishOf(client, runId);
  assert.equal(finished.pass, true);
  assert.match(
    JSON.stringify((JSON.parse(finished.resultJson) as { gateProvenance: unknown }).gateProvenance),
    /"human"/,
  );
});

/** Answers a run's gates in order, and returns what the model was told by its tools. */
async function answerAll(scenario: string, answers: Answer[]): Promise<string> {
  const told = [];
  for await (const { gateOpened, activity } of client.run({ scenario, onUnanswered: WAIT })) {
    if (gateOpened) await client.answerGate(gateOpened, answers.shift() ?? assert.fail("a gate too many"));
    if (activity?.kind === "KIND_TOOL_RESULT" || activity?.kind === "KIND_TOOL_ERROR") told.push(activity.detail);
  }
  assert.deepEqual(answers, []);
  return told.join("\n");
}

test("free text, and a list for several questions, reach the model", async () => {
  const options = ["A", "B"].map((label) => ({ label, description: label }));
  const questions = ["One?", "Two?"].map((question) => ({ question, header: "Pick", multiSelect: true, options }));
  const scenario = project.scenario("several.yaml", [
    ASK[0],
    { tool: "AskUserQuestion", input: { questions } },
    "Done.",
  ]);
  const told = await answerAll(scenario, [{ text: "Mauve" }, [{ labels: ["A", "2"] }, { text: "Neither" }]]);
  assert.match(told, /"Which\?"="Mauve"[^]*"One\?"="A, B", "Two\?"="Neither"/);
});

test("a tool is denied with a message, then allowed", async () => {
  const config = project.write("mcp.json", JSON.stringify({ mcpServers: { crm: MCP_SERVER } }));
  const add = { tool: "mcp__crm__add" };
  const script = [{ tool: "ToolSearch", input: { query: `select:${add.tool}` } }, add, add, "Done."];
  const scenario = project.scenario("tool.yaml", script, { session: { mcp: { config } } });
  const told = await answerAll(scenario, [{ allow: false, message: "not yet" }, { allow: true }]);
  assert.match(told, /not yet[^]*it was added/);
});

test("each stream resumes after a cursor, with no gap and no repeat", async () => {
  const { runId } = await client.startRun({ scenario, onUnanswered: WAIT });
  const event = await first(client.watchRun(runId), ({ gateOpened }) => gateOpened);
  const gate = await first(client.watchGates({ runId }), ({ opened }) => opened);
  const status = await first(client.watchStatus({ runId }), ({ state }) => state === "STATE_WAITING_FOR_ANSWER");
  await client.answerGate({ runId, number: 1 }, { labels: ["Red"] });

  const events = await collect(client.watchRun(runId));
  assert.equal(events.at(-1)?.finished?.pass, true, "leaving a watch must not cancel the run");
  assert.deepEqual(
    await collect(client.watchRun(runId, { after: event.seq })),
    events.filter(({ seq }) => seq > event.seq),
  );

  const gates = await collect(client.watchGates({ runId, after: gate.seq }));
  assert.deepEqual(
    gates.map(({ closed, runEnded }) => closed?.number ?? runEnded),
    [1, {}],
  );

  const statuses = await collect(client.watchStatus({ runId, after: status.seq }));
  assert.ok(statuses.every(({ seq }) => seq > status.seq));
  assert.ok(statuses.some(({ state }) => state === "STATE_RUNNING"));
  assert.equal(statuses.at(-1)?.state, "STATE_FINISHED");

  await assert.rejects(collect(client.watchStatus({ after: 1 })), { name: "CoworkError", code: "OUT_OF_RANGE" });
});
