import assert from "node:assert/strict";
import { step, window, workspace } from "./steps.mjs";

const { page } = window;
const SCRIPT = "my plugin/expenses/skills/report/scripts/total.py";
const CASSETTE = "my plugin/cassettes/expense-report.cassette.json";

step("a rerun's difference opens in the diff editor, and is accepted", async () => {
  const recorded = await workspace.cowork("my plugin", "record", "scenarios/expense-report.yaml");
  assert.equal(recorded.code, 0, recorded.stderr);
  workspace.edit(SCRIPT, "mostly", "most of it");
  const cassette = window.test("expense-report").filter({ hasText: "cassette" });
  await window.act(cassette);
  await window.press("Open Difference", window.notification("1 difference"));
  await window.sees(/mostly.lodging/, window.editor.locator(".editor.original .view-lines"));
  await window.sees(/most.of.it.lodging/, window.editor.locator(".editor.modified .view-lines"));
  await window.screenshot("difference", 200);
  assert.ok(!workspace.read(CASSETTE).includes("most of it"));

  await page.locator('.editor-actions [aria-label^="Accept Differences"]').click();
  await window.press("Accept", window.dialog);
  await window.notification("holds today's results").waitFor();
  await cassette.and(window.test("expense-report", "Passed")).waitFor();
  assert.ok(workspace.read(CASSETTE).includes("most of it"));
  workspace.remove("my plugin/cassettes");
  await cassette.waitFor({ state: "detached" });
});
