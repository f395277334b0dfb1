import assert from "node:assert/strict";
import { step, window, workspace } from "./steps.mjs";

const { page } = window;

step("a scenario is linted, completed and explained as it is typed", async () => {
  await window.command("Problems: Focus on Problems View");
  await window.open("pubspec.yaml");
  await window.open("scenarios/expense-report.yaml");
  await window.append("  - tool_caled: Bash");
  await window.problem(/unknown-assert-key.*Ln 16, Col 5.*tool_called/s).waitFor();
  assert.equal(await window.problem("pubspec").count(), 0);

  await page.keyboard.press("Enter");
  await page.keyboard.press("Shift+Home");
  await page.keyboard.press("Shift+Home");
  await page.keyboard.insertText("  - file_e");
  await page.keyboard.press("Control+Space");
  const suggestion = page.locator(".suggest-widget .monaco-list-row").filter({ hasText: "file_exists" }).first();
  await suggestion.waitFor();
  await window.screenshot("lint", 650);
  await suggestion.click();
  await window.sees(/^\s*-\sfile_exists:\s$/, window.editor);

  await page.keyboard.press("Control+Home");
  await window.command("Show or Focus Hover");
  await window.sees("The tier to run at", page.locator(".monaco-hover"));
  await window.command("File: Revert File");
  await window.problem("unknown-assert-key").waitFor({ state: "detached" });
});

step("a SKILL.md and a manifest are linted before they are saved", async () => {
  for (const [file, typed, rule] of [
    ["kit/SKILL.md", "Run `python3 ${CLAUDE_SKILL_DIR}/scripts/absent.py`.", "script-missing"],
    ["expenses/.claude-plugin/plugin.json", ",", "manifest-invalid"],
  ] as const) {
    await window.open(file);
    await window.append(typed);
    await window.problem(rule).waitFor();
    await window.command("File: Revert File");
    await window.problem(rule).waitFor({ state: "detached" });
  }
});

step("the findings of check appear after its command", async () => {
  workspace.write("other/kit/scripts/greet.py", "print('Hello'\n");
  workspace.edit("other/kit/SKILL.md", "Greet.\n", "Run `python3 scripts/greet.py` from this skill's folder.\n");
  await window.command("cowork: Check Plugins and Skills");
  await window.option("other").click();
  await window.problem(/cowork check.*script-syntax.*Ln 1/s).waitFor();
  await window.press("Open Report", window.notification("cowork check: 1 error"));
  await window.sees("script-syntax", window.webview());
  workspace.write("other/kit/scripts/greet.py", "print('Hello')\n");
  await window.command("View: Toggle Panel Visibility");
});
