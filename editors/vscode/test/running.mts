import assert from "node:assert/strict";
import { model, step, window, workspace } from "./steps.mjs";
import { until } from "./window.mjs";
import { scenario, scripted } from "./workspace.mjs";

const { page } = window;
const MARKUP = "<img src=x onerror=alert(1)>";
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const REPORT = "my plugin/scenarios/expense-report.yaml";

step("a test runs from the gutter, and its failed check is marked with expected and actual", async () => {
  workspace.edit(REPORT, "547.45", "550");
  await window.open("scenarios/expense-report.yaml");
  await window.sees("550", window.editor);
  await window.editor.locator(".testing-run-glyph").click();
  await window.test("expense-report", "Failed").waitFor();

  await window.editor.locator(".test-error-content-widget .inner").click({ position: { x: 10, y: 5 } });
  const peek = page.locator(".test-output-peek");
  await window.sees("550", peek.locator(".editor.original"));
  await window.sees("547.45", peek.locator(".editor.modified"));
  await window.sees("Ln 15,", page.locator(".statusbar"));
  await window.screenshot("failure", 460);
  workspace.edit(REPORT, "550", "547.45");
});

step("a run's file opens", async () => {
  await window.menu(window.test("expense-report"), "Open a Run's File");
  await window.option("outputs/report.json").click();
  await window.sees("lodging", window.editor);
});

step("a file that does not load, a refused run and a failure on one lane hide no other result", async () => {
  workspace.write("my plugin/mixed/a-refused.yaml", `${scripted()}session: {uploads: [absent.csv]}\n`);
  // This folder's settings let it ask nobody.
  workspace.write("my plugin/mixed/asking.yaml", scripted("ask: {question: 'Which?', options: [A, B]}"));
  workspace.write("my plugin/mixed/broken.yaml", scenario("assert: ["));
  workspace.write(
    "my plugin/mixed/fine.yaml",
    scripted(`{say: "${MARKUP}", bash: "echo ${PIXEL} | base64 -d >'{{outputs}}/a #1.png'"}`),
  );
  // Only in the cloud, whose run comes second, is the agent root.
  const lanes = `${scripted("bash: echo user-$(id -u)")}  - tool_result_not_contains: user-0\nlane: [local, remote]\n`;
  workspace.write("my plugin/mixed/lanes.yaml", lanes.replace("container", "cowork"));
  await window.reveal(window.test("lanes"));
  await window.act(window.test("mixed"));
  for (const [name, state] of Object.entries({
    "a-refused": "Errored",
    asking: "Errored",
    broken: "Errored",
    fine: "Passed",
    lanes: "Failed",
  })) {
    await window.test(name, state).waitFor();
  }
});

step("a run's report shows its text as text, and its image opens", async () => {
  await window.menu(window.test("fine"), "Open a Run's Report");
  await window.webview().getByText(MARKUP).first().waitFor({ state: "attached" });
  assert.equal(await window.webview().locator("img[src=x]").count(), 0);
  await window.menu(window.test("fine"), "Open a Run's File");
  await window.option("outputs/a #1.png").click();
  await window.sees("1x1", page.locator(".statusbar"));
  workspace.remove("my plugin/mixed");
  await window.test("mixed").waitFor({ state: "detached" });
});

step("a run shows its output and its name while it runs, and once cancelled it has not passed", async () => {
  workspace.write("other/slow.yaml", scripted());
  await window.act(window.test("slow"));
  await window.test("slow", "Passed").waitFor();
  workspace.write("other/slow.yaml", scripted("bash: sleep 600"));
  await window.act(window.test("slow"));
  await window.sees("cowork: slow", window.statusBar);
  await window.command("Test: Show Output");
  await window.sees(/slow.*Bash.*sleep.600/, page.locator(".xterm-rows"));

  await window.command("Test: Cancel Test Run");
  await window.test("slow", "Skipped").waitFor();
  await window.statusBar.waitFor({ state: "hidden" });
  await window.command("View: Toggle Panel Visibility");
});

step("nothing spends before the user agrees", async () => {
  workspace.write("other/priced/free.yaml", scripted());
  workspace.write("other/priced/paid.yaml", scenario("assert: [transcript_contains: Hello]"));
  await window.reveal(window.test("paid"));
  await window.act(window.test("priced"));
  await window.sees("priced/paid.yaml", window.dialog);
  await window.press("Run Only the Free Tests", window.dialog);
  await window.test("free", "Passed").waitFor();
  await window.test("paid", "Skipped").waitFor();
  await window.act(window.test("greets"));
  await window.sees(/about \$\d/, window.dialog);
  await window.press("Cancel", window.dialog);
  await window.test("greets", "Skipped").waitFor();
  assert.equal(model.calls, 0);

  for (const name of ["paid", "greets"]) {
    const before: number = model.calls;
    await window.act(window.test(name));
    await window.press("Run and Spend", window.dialog);
    await window.test(name, "Passed").waitFor();
    assert.ok(model.calls > before);
  }
  workspace.remove("other/priced");
  await until("they are gone", async () => (await window.test("priced").count()) === 0);
});
