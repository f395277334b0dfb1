// A scratch workspace of two folders, with its own HOME, and so its own daemon.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const REPOSITORY = fileURLToPath(new URL("../../..", import.meta.url));

export function requiredPath(variable: string): string {
  const path = process.env[variable];
  assert.ok(path, `${variable} is not set; run the tests through .ci/vscode.sh`);
  return fs.realpathSync(path);
}

export function scenario(...lines: string[]): string {
  return ["fidelity: container", "prompt: Go.", ...lines, ""].join("\n");
}

export function scripted(...turns: string[]): string {
  return scenario(
    "model_script:",
    ...[...turns, "Done."].map((turn) => `  - ${turn}`),
    "assert:",
    "  - result: success",
  );
}

const EXPENSE_REPORT = `fidelity: container
session:
  uploads: [../data/expenses.csv]
  plugins: {local_plugins: [../expenses]}

prompt: Make an expense report.

model_script:
  - skill: expenses:report
  - bash: python3 {{skill_dir}}/scripts/total.py {{uploads}}/expenses.csv {{outputs}}/report.json
  - say: The report is ready.

assert:
  - skill_triggered: expenses:report
  - artifact_json: {artifact: outputs/report.json, path: total, equals: 547.45}
`;

/** Paths start at `root`, in `my plugin` or in `other`. */
export class Workspace {
  readonly root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "cowork-vscode-")));
  readonly file = this.path("demo.code-workspace");
  /** Nothing is inherited, so no credential can reach the agent. */
  readonly env: Record<string, string> = {
    HOME: this.path("home"),
    PATH: `${this.path("bin")}:/usr/bin:/bin`,
    // It has the toolchain, so that the tests share one download.
    XDG_CACHE_HOME: join(REPOSITORY, "target/tmp"),
    COWORK_AGENT_BINARY: requiredPath("COWORK_AGENT_BINARY"),
  };

  constructor() {
    for (const folder of ["home", "bin", "linked"]) fs.mkdirSync(this.path(folder));
    // The editor reaches this folder through a link, and the daemon does not.
    fs.symlinkSync(this.path("linked"), this.path("other"));
    this.install();
    this.copy("plugins/expenses", "my plugin/expenses");
    this.copy("data/expenses.csv", "my plugin/data/expenses.csv");
    this.write("my plugin/scenarios/expense-report.yaml", EXPENSE_REPORT);
    this.write("my plugin/.vscode/settings.json", JSON.stringify({ "cowork.askAtGates": false }));
    this.write("my plugin/pubspec.yaml", "name: app\nassets: [a.png]\n");
    this.write("other/kit/SKILL.md", "---\nname: kit\ndescription: Greets.\n---\nGreet.\n");
    this.write("other/kit/evals/greets/prompt.md", "---\nruns: 1\n---\nGreet.");
    this.write("other/kit/evals/greets/graders/hello.md", "---\ntype: regex\n---\nHello");
    this.write("demo.code-workspace", JSON.stringify({ folders: [{ path: "my plugin" }, { path: "other" }] }));
  }

  path(name: string): string {
    return join(this.root, name);
  }

  read(name: string): string {
    return fs.readFileSync(this.path(name), "utf8");
  }

  write(name: string, text: string): void {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), text);
  }

  edit(name: string, old: string, replacement: string): void {
    assert.ok(this.read(name).includes(old), `${name} lacks ${old}`);
    this.write(name, this.read(name).replace(old, replacement));
  }

  copy(example: string, name: string): void {
    fs.cpSync(join(REPOSITORY, "examples", example), this.path(name), { recursive: true });
  }

  remove(...names: string[]): void {
    for (const name of names) fs.rmSync(this.path(name), { recursive: true, force: true });
  }

  /** Puts `cowork` on the editor's PATH. */
  install(): void {
    fs.symlinkSync(requiredPath("COWORK_HARNESS_CLI"), this.path("bin/cowork"));
  }

  /** As from a terminal in that folder. */
  cowork(folder: string, ...args: string[]): Promise<{ code: unknown; stdout: string; stderr: string }> {
    return new Promise((done) => {
      // The limit only turns a hang into a failure.
      const options = { cwd: this.path(folder), env: this.env, timeout: 120_000 };
      execFile(requiredPath("COWORK_HARNESS_CLI"), args, options, (error, stdout, stderr) => {
        done({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr });
      });
    });
  }

  /** `undefined` if there is no daemon. */
  async daemonPid(): Promise<number | undefined> {
    const { code, stdout } = await this.cowork(".", "daemon", "status", "--output-format", "json");
    return code === 0 ? (JSON.parse(stdout) as { pid: number }).pid : undefined;
  }
}
