// One entry of the Test Results. Each of its tests gets a state, since VS Code would show an earlier pass for one that has none.

import type { v1 } from "cowork-sdk";
import type * as vscode from "vscode";
import { oneLine, printable } from "../plain";
import { failures, messageAt } from "./failures";
import { resultLines, verdictLine } from "./output";
import type { Test } from "./tree";

export class Round {
  /** The tests that have no state yet, each with the results that it has so far. */
  readonly #open = new Map<Test, v1.TestResult[]>();
  readonly #settled = new Set<Test>();

  constructor(
    readonly run: vscode.TestRun,
    private readonly onSettled: () => void,
  ) {}

  hasSettled(test: Test): boolean {
    return this.#settled.has(test);
  }

  /** It forgets any results so far. */
  enqueue(test: Test): void {
    this.#open.set(test, []);
    this.run.enqueued(test.item);
  }

  start(test: Test): void {
    if (!this.#open.has(test)) this.enqueue(test);
    this.run.started(test.item);
  }

  /** Tests run side by side, so each line names its own. */
  print(lines: string[], test?: Test): void {
    const prefix = test ? `\x1b[2m${oneLine(test.name).slice(0, 40)}\x1b[0m ` : "";
    const rows = lines.flatMap((line) => printable(test?.project.shorten(line) ?? line).split("\n"));
    if (rows.length > 0)
      this.run.appendOutput(rows.map((row) => `${prefix}${row}\r\n`).join(""), undefined, test?.item);
  }

  /** A scenario on both lanes has its state once both have ended, and an eval case when its eval has. */
  add(test: Test, result: v1.TestResult): void {
    const results = this.#open.get(test);
    if (!results) return;
    // Only these are needed later, and the rest can be large.
    results.push({ ...result, resultJson: "", transcript: "" });
    if (test.kind === "eval") return;
    this.print(resultLines(result), test);
    if (result.lane === undefined || new Set(results.map(({ lane }) => lane)).size === 2) this.#judge(test, results);
  }

  judgeCase(test: Test, { outcome, why }: v1.Eval_Case, evalDir: string): void {
    this.print([verdictLine(outcome, why)], test);
    this.#settle(test, evalDir, () => {
      const message = messageAt(test, why ?? "It has not passed.");
      if (outcome === "OUTCOME_PASSED") this.run.passed(test.item);
      else this.run[outcome === "OUTCOME_FAILED" ? "failed" : "errored"](test.item, message);
    });
  }

  /** For those of the tests that have no state yet. `skipped` is for what the user chose not to run. */
  leave(tests: Iterable<Test>, state: "skipped" | "errored", why: string): void {
    for (const test of [...tests]) {
      const results = this.#open.get(test);
      if (!results) continue;
      this.print([`NO VERDICT: ${why}`], test);
      if (test.kind !== "eval" && results.some(({ outcome }) => outcome === "OUTCOME_FAILED")) {
        this.#judge(test, results);
      } else {
        this.#settle(test, undefined, () => {
          if (state === "skipped") this.run.skipped(test.item);
          else this.run.errored(test.item, messageAt(test, why));
        });
      }
    }
  }

  end(state: "skipped" | "errored", why: string): void {
    this.leave(this.#open.keys(), state, why);
    this.run.end();
  }

  #judge(test: Test, results: v1.TestResult[]): void {
    const others = results.filter(({ outcome }) => outcome !== "OUTCOME_PASSED");
    const messages = others.flatMap((result) => failures(test, result));
    const duration = results.reduce((sum, { result }) => sum + (result?.durationMs ?? 0), 0) || undefined;
    const hasFailed = others.some(({ outcome }) => outcome === "OUTCOME_FAILED");
    this.#settle(test, undefined, () => {
      if (others.length === 0) this.run.passed(test.item, duration);
      else if (others.every(({ error }) => error?.cancelled)) this.run.skipped(test.item);
      else this.run[hasFailed ? "failed" : "errored"](test.item, messages, duration);
    });
  }

  #settle(test: Test, evalDir: string | undefined, report: () => void): void {
    const results = this.#open.get(test) ?? [];
    test.last = evalDir || results.some(({ result }) => result?.runDir) ? { results, evalDir } : undefined;
    this.#open.delete(test);
    this.#settled.add(test);
    report();
    this.onSettled();
  }
}
