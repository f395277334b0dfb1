import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { assertSucceeded, PACKAGE, Project } from "./project.mjs";
import { collect } from "./streams.mjs";

function projectFor(t: TestContext): Project {
  const project = new Project();
  t.after(project.remove);
  return project;
}

test("racing clients start one daemon, and a later one finds it", async (t) => {
  const project = projectFor(t);
  assert.equal((await project.cowork("daemon", "status")).code, 1);
  const clients = [...(await Promise.all([project.connect(), project.connect()])), await project.connect()];
  const { pid } = JSON.parse((await project.cowork("daemon", "status", "--output-format", "json")).stdout) as {
    pid: number;
  };
  for (const client of clients) assert.equal((await client.status()).pid, pid);
});

test("with `start: false` a daemon is found, and never started", async (t) => {
  const project = projectFor(t);
  await assert.rejects(project.connect({ start: false }), { code: "UNAVAILABLE" });
  const { pid } = await (await project.connect()).status();
  assert.equal((await (await project.connect({ start: false })).status()).pid, pid);
});

test("the program is the option, else the variable, else on PATH; a running daemon needs none", async (t) => {
  const project = projectFor(t);
  const { HOME, COWORK_HARNESS_CLI: program } = project.env;
  const wrong = { HOME, COWORK_HARNESS_CLI: join(project.cwd, "absent") };
  symlinkSync(program, join(project.cwd, "cowork"));

  await assert.rejects(project.connect({ env: { ...wrong, PATH: project.cwd } }), {
    message: /absent`: no such program/,
  });
  await project.connect({ env: { HOME, PATH: project.cwd } });
  assertSucceeded(await project.cowork("daemon", "stop"));
  const { pid, socket } = await (await project.connect({ program, env: wrong })).status();
  assert.equal((await (await project.connect({ env: wrong })).status()).pid, pid);
  assert.equal((await (await project.connect({ socket, env: {} })).status()).pid, pid);
});

test("a state folder that is too long for a socket is found", async (t) => {
  const project = projectFor(t);
  project.env.HOME += `/.//${"long".repeat(30)}/`;
  const { pid, socket } = await (await project.connect()).status();
  assert.match(socket, /^\/tmp\/cowork-\d+\//);
  assert.equal((await (await project.connect({ program: "absent" })).status()).pid, pid);
});

test("only a program that is newer than the daemon is asked to replace it", async (t) => {
  const project = projectFor(t);
  const script = '#!/bin/sh\necho "$2" >> calls\n"$COWORK_HARNESS_CLI" "$@"';
  const program = join(project.cwd, project.write("cowork.sh", script));
  const callsAfterConnecting = async () => {
    await project.connect({ program });
    return readFileSync(join(project.cwd, "calls"), "utf8");
  };
  chmodSync(program, 0o755);
  assert.deepEqual([await callsAfterConnecting(), await callsAfterConnecting()], ["start\n", "start\n"]);
  // File times are coarser than the clock.
  await setTimeout(100);
  chmodSync(program, 0o700);
  assert.equal(await callsAfterConnecting(), "start\nstart\n");
});

test(".env is read, unless that is turned off", async (t) => {
  const project = projectFor(t);
  project.write(".env", `COWORK_HARNESS_RUNS_DIR=${project.cwd}/usual`);
  project.write("ci.env", `COWORK_HARNESS_RUNS_DIR=${project.cwd}/named`);
  const targets = [project.scenario("test.yaml", ["Done."])];
  const runDir = async (dotenv?: boolean | string) =>
    (await (await project.connect({ dotenv })).runJob({ targets }).wait()).tests[0]?.result?.runDir ?? "";
  assert.match(await runDir(), /\/project\/usual\//);
  assert.match(await runDir("ci.env"), /\/project\/named\//);
  assert.match(await runDir(false), /\/home\//);
});

test("what stands in the way of connecting is named, with what to do", async (t) => {
  const project = projectFor(t);
  const absent = join(project.cwd, "absent");
  const unavailable = { name: "CoworkError", code: "UNAVAILABLE", category: "CATEGORY_RUNTIME" };

  await assert.rejects(project.connect({ env: { HOME: project.env.HOME, PATH: project.cwd } }), {
    ...unavailable,
    message: "cannot run `cowork`: no such program",
    hint: /COWORK_HARNESS_CLI/,
  });
  await assert.rejects(project.connect({ env: {} }), { ...unavailable, message: /HOME is not set/ });
  mkdirSync(join(project.cwd, "state"));
  project.write("state/cowork", "");
  await assert.rejects(project.connect({ env: { XDG_STATE_HOME: join(project.cwd, "state") } }), {
    message: /not a folder of this user's/,
  });
  await assert.rejects(project.connect({ cwd: absent }), { ...unavailable, message: /absent: no such folder/ });
  await assert.rejects(project.connect({ cwd: join(project.cwd, project.write("file", "")) }), {
    message: /no such folder/,
  });
  await assert.rejects(project.connect({ program: "true" }), { ...unavailable, message: /printed no JSON/ });
  await assert.rejects(project.connect({ socket: absent }), {
    ...unavailable,
    message: /cannot reach coworkd on .*absent/,
    hint: /daemon start/,
  });
  await assert.rejects(project.connect({ signal: AbortSignal.abort() }), { name: "AbortError" });

  mkdirSync(join(project.cwd, "cowork"));
  project.write("cowork/daemon.yaml", "max_rnus: 1");
  await assert.rejects(project.connect({ env: { ...project.env, XDG_CONFIG_HOME: project.cwd } }), {
    ...unavailable,
    message: /daemon start` failed: .*max_rnus/,
  });
});

test("once the daemon has gone, calls say so and a new client starts another", async (t) => {
  const project = projectFor(t);
  const client = await project.connect();
  const { pid } = await client.status();
  assertSucceeded(await project.cowork("daemon", "stop"));
  await assert.rejects(client.status(), { code: "UNAVAILABLE", hint: /connect\(\)/ });
  assert.notEqual((await (await project.connect()).status()).pid, pid);
});

test("close ends open calls and refuses new ones", async (t) => {
  const client = await projectFor(t).connect();
  const closed = { name: "CoworkError", code: "CANCELLED", message: /is closed/ };
  const watching = collect(client.watchStatus());
  await client.status();
  client.close();
  await assert.rejects(watching, closed);
  await assert.rejects(client.status(), closed);
});

test("a process exits after close, with a stream that was never left", async (t) => {
  const script = `
    require(${JSON.stringify(PACKAGE)}).connect().then(async (client) => {
      client.watchGates()[Symbol.asyncIterator]().next().catch((error) => console.log(error.code));
      await client.status();
      client.close();
    });`;
  assert.deepEqual(await projectFor(t).node(["-e", script]), { code: 0, stdout: "CANCELLED\n", stderr: "" });
});

test("a client that is logged does not show its variables", async (t) => {
  const project = projectFor(t);
  const client = await project.connect({ env: { ...project.env, PRIVATE: "made-up-value", UNSET: undefined } });
  assert.deepEqual(client.caller.env, { ...project.env, PRIVATE: "made-up-value" });
  assert.doesNotMatch(inspect(client, { depth: null }) + JSON.stringify(client), /made-up-value/);
});
