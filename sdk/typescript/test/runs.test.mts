import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { CoworkError } from "cowork-sdk";
import { PACKAGE, Project } from "./project.mjs";
import { ASK, collect, finishOf, first, openGate, WAIT } from "./streams.mjs";

const project = new Project();
after(project.remove);
const client = await project.connect();
/** It waits at its gate, so only a cancel ends it. */
const parked = { scenario: project.scenario("ask.yaml", ASK), onUnanswered: WAIT } as const;

async function assertCancelled(runId: string): Promise<void> {
  const { pass, stopped } = await finishOf(client, runId);
  assert.equal(pass, false);
  assert.match(stopped?.message ?? "", /cancel/);
}

test("leaving the loop cancels the run", async () => {
  const { runId } = await first(client.run(parked), (event) => event.gateOpened);
  await assertCancelled(runId);
});

test("an abort cancels the run, and the loop throws its reason", async () => {
  const controller = new AbortController();
  const reason = new Error("the panel was closed");
  let runId = "";
  const following = async () => {
    for await (const event of client.run(parked, { signal: controller.signal })) {
      assert.equal(controller.signal.aborted, false);
      runId = event.runId;
      if (event.gateOpened) controller.abort(reason);
    }
  };
  await assert.rejects(following, (error) => error === reason);
  await assertCancelled(runId);
});

test("closing a client cancels its run, and its loop can then be left quietly", async () => {
  const other = await project.connect();
  let runId = "";
  for await (const event of other.run(parked)) {
    if (!event.gateOpened) continue;
    runId = event.runId;
    other.close();
    break;
  }
  await assertCancelled(runId);
});

test("a started run outlives its client, and can be listed, read and cancelled", async () => {
  const other = await project.connect();
  const { runId } = await other.startRun({ ...parked, label: "mine" });
  other.close();
  await openGate(client, runId);

  const listed = await client.listRuns({ project: "." });
  assert.deepEqual(
    listed.map((run) => [run.runId, run.label, run.project]),
    [[runId, "mine", project.cwd]],
  );
  assert.deepEqual(await client.listRuns({ project: "elsewhere" }), []);
  assert.equal((await client.getRun(runId)).status?.state, "STATE_WAITING_FOR_ANSWER");

  await client.cancelRun(runId);
  await assertCancelled(runId);
  assert.deepEqual(await client.listRuns({ runId }), []);
  assert.equal((await client.listRuns({ runId, includeEnded: true }))[0]?.state, "STATE_FINISHED");
});

test("an interactive run takes another turn", async () => {
  const { runId } = await client.startRun({
    scenario: project.scenario("chat.yaml", ["One.", "Two."]),
    interactive: true,
  });
  await client.sendTurn(runId, "Again.", { last: true });
  assert.equal((await finishOf(client, runId)).reply, "Two.");
});

test("a result over 4 MiB is received", async () => {
  const scenario = project.scenario("long.yaml", ["word ".repeat(900_000)]);
  const finished = (await collect(client.run({ scenario }))).at(-1)?.finished;
  assert.ok(finished && finished.resultJson.length > 4 << 20, `only ${finished?.resultJson.length ?? 0} characters`);
});

test("a cassette is replayed", async () => {
  const { pass, result } = await client.replay({
    cassette: join(PACKAGE, "../../examples/cassettes/release-notes.cassette.json"),
  });
  assert.equal(pass, true);
  assert.deepEqual([result?.scenario, result?.outcome], ["release-notes", "OUTCOME_PASSED"]);
});

test("a refusal carries the daemon's failure, from a call, a stream or a raw client", async () => {
  const request = { scenario: "typo.yaml", scenarioText: "{fidelity: container, promt: Go.}" };
  const refusal = { code: "INVALID_ARGUMENT", category: "CATEGORY_USAGE", message: /promt/ };
  await assert.rejects(client.startRun(request), refusal);
  await assert.rejects(collect(client.run(request)), refusal);
  await assert.rejects(client.raw.runs.startRun({ ...request, caller: client.caller }), refusal);
  await assert.rejects(client.getRun("absent"), (error) => error instanceof CoworkError && error.code === "NOT_FOUND");
  await assert.rejects(client.startRun({ scenario: "live.yaml", scenarioText: "{fidelity: container, prompt: Go.}" }), {
    code: "FAILED_PRECONDITION",
    category: "CATEGORY_RUNTIME",
    hint: /ANTHROPIC_API_KEY|model_script/,
  });
});

test("the other services answer through their raw clients", async () => {
  const { caller, raw } = client;
  assert.deepEqual((await raw.history.getStats({ caller, scenario: "absent" })).groups, []);
  assert.equal((await collect(raw.setup.fetchAgent({ caller }))).at(-1)?.done, project.env.COWORK_AGENT_BINARY);
  await assert.rejects(raw.models.complete({}), { name: "CoworkError", category: "CATEGORY_USAGE" });
});
