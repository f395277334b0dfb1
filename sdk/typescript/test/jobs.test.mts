import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { failures, type JobRequest } from "cowork-sdk";
import { Project } from "./project.mjs";
import { ASK, collect, first, WAIT } from "./streams.mjs";

const FAILING = `fidelity: container
prompt: Go.
model_script: [Done.]
assert:
  - result: success
  - file_exists: outputs/absent.txt
`;

const project = new Project();
after(project.remove);
await project.connect();
// Whatever needed the program from here on would fail.
const client = await project.connect({ env: { ...project.env, COWORK_HARNESS_CLI: "absent" } });
const parked: JobRequest = { targets: [project.scenario("ask.yaml", ASK)], run: { onUnanswered: WAIT } };

test("an eval fails by its cases, and not by its runs", async () => {
  const targets = [project.write("half.yaml", FAILING)];
  const evaluate = (threshold: number) =>
    client.runJob({ mode: "JOB_MODE_EVAL", targets, eval: { runs: 1, threshold } }).wait();
  assert.deepEqual(failures(await evaluate(0.5)), []);
  assert.deepEqual(
    failures(await evaluate(1)).map(({ test, file }) => [test, file]),
    [["half", join(project.cwd, "half.yaml")]],
  );
});

test("a folder is discovered, linted, recorded and rerun, and its failure has a file and line", async () => {
  mkdirSync(join(project.cwd, "suite"));
  project.scenario("suite/a.yaml", ["Done."], { assert: [{ result: "success" }] });
  const file = join(project.cwd, project.write("suite/b.yaml", FAILING));

  const { tests } = await client.discover(["suite"]);
  assert.deepEqual(
    tests.map(({ name }) => name),
    ["a", "b"],
  );
  assert.deepEqual(tests[1]?.assertions[1]?.location, { file, line: 6, column: 5 });
  const typo = { path: file, text: FAILING.replace("file_exists", "file_exits") };
  const errors = (await client.lint({ unsaved: [typo] })).filter(({ severity }) => severity === "SEVERITY_ERROR");
  assert.deepEqual(
    errors.map(({ rule, location }) => [rule, location?.line]),
    [["unknown-assert-key", 6]],
  );

  const record = { allowFailing: true };
  const recorded = await client.runJob({ mode: "JOB_MODE_RECORD", targets: ["suite"], record }).wait();
  const targets = recorded.tests.map(({ cassette }) => cassette?.file ?? "");
  assert.equal((await client.verifyCassettes({ target: targets[0] ?? "" })).outcome, "OUTCOME_PASSED");

  const job = await client.runJob({ mode: "JOB_MODE_RERUN", targets, concurrency: 2 }).wait();
  assert.deepEqual(
    job.tests.map(({ outcome, result }) => [outcome, result?.modelSource]),
    [
      ["OUTCOME_PASSED", "tape"],
      ["OUTCOME_FAILED", "tape"],
    ],
  );
  const message = job.tests[1]?.result?.assertions[1]?.message;
  assert.match(message ?? "", /absent\.txt/);
  assert.deepEqual(failures(job), [{ test: "b", message, file, line: 6, column: 5 }]);

  const junit = await client.report({ jobId: job.jobId, format: "FORMAT_JUNIT" });
  assert.deepEqual(junit.content.match(/<(testcase|failure)\b/g), ["<testcase", "<testcase", "<failure"]);
});

test("a started job is followed by another client, which is asked only about open gates", async () => {
  const starter = await project.connect();
  const { jobId } = await starter.startJob({ ...parked, repeat: { times: 2 } });
  starter.close();
  assert.deepEqual(
    (await client.listJobs({ project: "." })).map((job) => job.jobId),
    [jobId],
  );
  assert.deepEqual(await client.listJobs({ project: "elsewhere" }), []);
  assert.equal(failures(await client.getJob(jobId)).length, 1, "a job that is under way has not passed");

  const gate = (await first(client.watchJob(jobId), ({ run }) => run?.gateOpened)).run?.gateOpened;
  assert.ok(gate);
  await client.answerGate(gate, { labels: ["Red"] });
  const asked: string[] = [];
  const job = await client.watchJob(jobId).wait({
    onGate: ({ runId }) => {
      asked.push(runId);
      return { labels: ["Blue"] };
    },
  });
  assert.deepEqual(asked, [job.tests[1]?.runId]);
  assert.deepEqual([job.outcome, failures(job), job.groups[0]?.passes], ["OUTCOME_PASSED", [], 2]);

  const late = await client.watchJob(jobId).wait();
  assert.deepEqual([late.tests[1]?.result, late.groups], [job.tests[1]?.result, job.groups]);
});

test("an answer that does not fit throws, and cancels the job", async () => {
  let jobId = "";
  const waiting = client.runJob(parked).wait({
    onEvent: (event) => (jobId = event.jobId),
    onGate: () => ({ labels: ["Green"] }),
  });
  await assert.rejects(waiting, { code: "INVALID_ARGUMENT", message: /Green/ });
  const job = await client.watchJob(jobId).wait();
  assert.deepEqual([job.outcome, job.error?.cancelled], ["OUTCOME_INCONCLUSIVE", true]);
  assert.match(failures(job)[0]?.message ?? "", /cancel/);
});

test("a watch runs a test again when it is saved, until it is cancelled", async () => {
  mkdirSync(join(project.cwd, "watched"));
  const file = project.scenario("watched/a.yaml", ["Done."]);
  const failing = [];
  for await (const { jobId, watch } of client.runJob({ mode: "JOB_MODE_WATCH", targets: [file] })) {
    if (watch?.idle === undefined) continue;
    if (failing.push(watch.idle.failing) === 1) project.write(file, FAILING);
    else await client.cancelJob(jobId);
  }
  assert.deepEqual(failing, [0, 1]);
});

test("a job that is refused throws", async () => {
  const refusal = { name: "CoworkError", code: "INVALID_ARGUMENT", message: /absent\.yaml/ };
  await assert.rejects(client.runJob({ targets: ["absent.yaml"] }).wait(), refusal);
  await assert.rejects(client.startJob({ targets: ["absent.yaml"] }), refusal);
  const critique = client.runJob({ ...parked, mode: "JOB_MODE_CRITIQUE", critique: { folder: "no-skill" } });
  await assert.rejects(critique.wait(), { name: "CoworkError", message: /no-skill/ });
});

test("kept runs are traced, compared, judged again and paged", async () => {
  const cwd = join(project.cwd, "kept");
  mkdirSync(cwd);
  const own = await project.connect({ cwd });
  const write = (name: string) => [{ bash: `echo 1 > {{outputs}}/${name}.json` }, "Done."];
  for (const name of ["a", "b"]) project.scenario(`kept/${name}.yaml`, write(name));
  // One at a time, since the history is in the order in which runs have ended.
  const [a = "", b = ""] = (await own.runJob({ targets: ["."], concurrency: 1 }).wait()).tests.map(({ runId }) => runId);

  assert.equal((await own.trace({ target: a, view: "VIEW_TOOLS" })).steps?.rows[0]?.name, "Bash");
  assert.equal((await own.inspect(a)).artifacts?.files[0]?.path, "outputs/a.json");
  assert.deepEqual((await own.diff({ a, b })).recordings?.files?.added, ["outputs/b.json"]);
  project.scenario("kept/a.yaml", write("a"), { assert: [{ file_exists: "outputs/b.json" }] });
  assert.equal((await own.verifyRun({ target: a })).result?.outcome, "OUTCOME_FAILED");

  assert.equal((await client.listPastRuns({ project: "kept", pageSize: 1 })).runs.length, 1);
  assert.deepEqual(
    (await collect(client.pastRuns({ project: "kept", pageSize: 1 }))).map(({ runId }) => runId),
    [b, a],
  );
  assert.equal((await client.stats({ project: "kept" })).groups.length, 2);
});
