import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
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

test("the program is the option, else the variable, else on PATH; with a socket there is none", async (t) => {
  const project = projectFor(t);
  const { HOME, COWORK_HARNESS_CLI: program } = project.env;
  const wrong = { HOME, COWORK_HARNESS_CLI: join(project.cwd, "absent") };
  symlinkSync(program, join(project.cwd, "cowork"));

  const { pid, socket } = await (await project.connect({ program, env: wrong })).status();
  await assert.rejects(project.connect({ env: { ...wrong, PATH: project.cwd } }), {
    message: /absent`: no such program/,
  });
  assert.equal((await (await project.connect({ env: { HOME, PATH: project.cwd } })).status()).pid, pid);
  assert.equal((await (await project.connect({ socket, env: wrong })).status()).pid, pid);
});

test("what stands in the way of connecting is named, with what to do", async (t) => {
  const project = projectFor(t);
  const absent = join(project.cwd, "absent");
  const unavailable = { name: "CoworkError", code: "UNAVAILABLE", category: "CATEGORY_RUNTIME" };

  await assert.rejects(project.connect({ env: { PATH: project.cwd } }), {
    ...unavailable,
    message: "cannot run `cowork`: no such program",
    hint: /COWORK_HARNESS_CLI/,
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
  assert.deepEqual(client.caller, { cwd: project.cwd, env: { ...project.env, PRIVATE: "made-up-value" } });
  assert.doesNotMatch(inspect(client, { depth: null }) + JSON.stringify(client), /made-up-value/);
});
