import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { assertSucceeded, PACKAGE, Project } from "./project.mjs";
import { finishOf } from "./streams.mjs";

const EXAMPLE = join(PACKAGE, "examples/ide-plugin.mjs");
const project = new Project();
after(project.remove);

test("the example shows the status, and asks again after an answer that does not fit", async () => {
  const outcome = await project.node([EXAMPLE], "Nobody\n2\n");
  assertSucceeded(outcome);
  assert.match(outcome.stdout, /Who are the notes for\?\n {2}1\. Engineers\n {2}2\. Customers\n[^]*Nobody[^]*Who are/);
  assert.match(outcome.stdout, /\[STATE_WAITING_FOR_ANSWER\][^]*\[STATE_FINISHED\]\npassed\n$/);
});

test("the example spells out the agent's escapes, and cancels a run that it cannot answer", async () => {
  const ask = String.raw`{question: "Which\u001b[2J\u009b\u202e?", options: [Red, Blue]}`;
  const scenario = project.write(
    "escapes.yaml",
    `{fidelity: container, prompt: Go., model_script: [ask: ${ask}, Done.]}`,
  );
  const { code, stdout } = await project.node([EXAMPLE, scenario]);
  assert.equal(code, 2);
  assert.ok(stdout.includes(String.raw`Which\u{1b}[2J\u{9b}\u{202e}?`), stdout);
  assert.match(stdout, /the input ended/);

  const client = await project.connect();
  const run = (await client.listRuns({ includeEnded: true })).find(({ scenario }) => scenario === "escapes");
  assert.ok(run);
  assert.match((await finishOf(client, run.runId)).stopped?.message ?? "", /cancel/);
});
