import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { assertSucceeded, PACKAGE, Project } from "./project.mjs";
import { ASK } from "./streams.mjs";

const IMPORTER = `
import { connect, CoworkError, type v1 } from "cowork-sdk";
import required from "./requirer.cjs";

const client = await connect();
for await (const event of client.run({ scenario: "ask.yaml", onUnanswered: "ON_UNANSWERED_WAIT" })) {
  const gate: v1.Gate | undefined = event.gateOpened;
  if (gate) console.log((await client.answerGate(gate, { labels: ["Blue"] })).answers["Which?"]);
  if (event.finished) console.log("pass", event.finished.pass);
}
client.close();
console.log("one class", required.CoworkError === CoworkError);

// @ts-expect-error Types that had decayed to any would let this through.
export const state: v1.RunStatus["state"] = "STATE_TYPO";
`;

test("the tarball installs in a clean project, type-checks, loads both ways and answers a gate", async (t) => {
  const project = new Project();
  t.after(project.remove);
  // npm alone keeps the real environment, which has its registry and cache.
  const npm = async (...args: string[]) => {
    const outcome = await project.execute(
      "npm",
      [...args, "--ignore-scripts", "--prefix", project.cwd],
      "",
      process.env,
    );
    assertSucceeded(outcome);
    return outcome.stdout.trim();
  };
  project.write("package.json", '{"private": true}');
  const tarball = process.env.COWORK_SDK_TARBALL ?? join(project.cwd, await npm("pack", PACKAGE));
  await npm("install", "--prefer-offline", "--no-audit", "--no-fund", resolve(tarball));
  for (const file of ["README.md", "examples/ide-plugin.mjs", "examples/release-notes.yaml"]) {
    assert.ok(existsSync(join(project.cwd, "node_modules/cowork-sdk", file)), file);
  }

  project.scenario("ask.yaml", ASK);
  project.write("importer.mts", IMPORTER);
  project.write("requirer.cts", 'import sdk = require("cowork-sdk");\nexport = sdk;\n');
  const tsc = join(PACKAGE, "node_modules/typescript/bin/tsc");
  const flags = ["--strict", "--skipLibCheck", "--module", "node16", "--target", "es2022"];
  assertSucceeded(await project.node([tsc, ...flags, "importer.mts"]));

  assert.deepEqual(await project.node(["importer.mjs"]), {
    code: 0,
    stdout: "Blue\npass true\none class true\n",
    stderr: "",
  });
});
