import assert from "node:assert/strict";
import { step, window, workspace } from "./steps.mjs";
import { until } from "./window.mjs";
import { scripted } from "./workspace.mjs";

const SCRIPT = "my plugin/expenses/skills/report/scripts/total.py";

async function killDaemon(): Promise<void> {
  const pid = await workspace.daemonPid();
  assert.ok(pid);
  process.kill(pid, "SIGKILL");
}

step("a run whose daemon is killed is an error, and a later daemon's gate appears", async () => {
  await window.act(window.test("slow"));
  await window.sees("cowork: slow", window.statusBar);
  await killDaemon();
  await window.test("slow", "Errored").waitFor();
  await window.statusBar.waitFor({ state: "hidden" });

  workspace.write("other/late.txt", scripted("ask: {question: 'Which?', options: [Red, Blue]}"));
  const terminal = workspace.cowork("other", "run", "late.txt", "--on-unanswered", "wait");
  await window.option("Red").waitFor();
  await window.page.keyboard.press("Escape");
  await window.command("cowork: Cancel a Run");
  await window.option("late.txt").click();
  await window.press("OK", window.picker);
  assert.match((await terminal).stderr, /cancelled/);
  await window.statusBar.waitFor({ state: "hidden" });
});

step("a continuous run follows each save of a script, and outlasts its daemon", async () => {
  await window.act(window.test("expense-report"), "Turn on Continuous Run");
  await window.test("expense-report", "Passed").waitFor();
  workspace.edit(SCRIPT, "float(sum(", "-float(sum(");
  await window.test("expense-report", "Failed").waitFor();

  await killDaemon();
  workspace.edit(SCRIPT, "-float(sum(", "float(sum(");
  await window.open("scripts/total.py");
  await window.append("# Saved.");
  await window.page.keyboard.press("Control+S");
  await window.test("expense-report", "Passed").waitFor();

  await window.act(window.test("expense-report"), "Turn off Continuous Run");
  await until("the watch has ended", async () => (await workspace.cowork(".", "daemon", "stop")).code === 0);
});
