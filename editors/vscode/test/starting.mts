import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { step, window, workspace } from "./steps.mjs";
import { until } from "./window.mjs";

const { page } = window;

step("an untrusted workspace starts nothing", async () => {
  await window.sees("Restricted Mode", page.locator(".statusbar"));
  await window.open("scenarios/expense-report.yaml");
  // The language comes from an extension, so the installed ones are known by now.
  await window.sees("YAML", page.locator(".statusbar"));
  // An extension that VS Code has disabled has no commands, and cannot be woken.
  await page.keyboard.press("F1");
  await window.picker.locator("input[type=text]").fill(">cowork: Show Log");
  await window.sees(/No matching commands|similar commands/, window.picker);
  assert.equal(await window.option("cowork: Show Log").count(), 0);
  assert.ok(!existsSync(workspace.path("home/.local/state/cowork")));
});

step("once it is trusted, a missing cowork is explained, and an installed one starts the daemon", async () => {
  workspace.remove("bin/cowork");
  await window.command("Workspaces: Manage Workspace Trust");
  await page
    .locator(".workspace-trust-editor")
    .getByRole("button", { name: /^Trust/ })
    .first()
    .click();
  await window.press("How to Install", window.notification("The program `cowork` was not found"));
  await window.sees("cargo install --locked", window.webview());

  workspace.install();
  await window.statusBar.filter({ hasText: "cannot list tests" }).click();
  await until("the daemon runs", async () => (await workspace.daemonPid()) !== undefined);
  await window.statusBar.waitFor({ state: "hidden" });
});

step("the scenarios and eval cases of both folders are listed, and no other YAML", async () => {
  await page.getByRole("tab", { name: /^Testing/ }).click();
  await window.reveal(window.test("expense-report"));
  await window.reveal(window.test("greets"));
  assert.equal(await window.test("pubspec").count(), 0);
});
