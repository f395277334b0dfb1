// What is running in the workspace's folders, whoever started it.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import type { Inbox } from "./gates/inbox";
import { command, explain } from "./messages";
import { count, label, oneLine } from "./plain";
import type { Projects } from "./projects";

const STATES: Partial<Record<v1.RunStatus_State, string>> = {
  STATE_QUEUED: "queued",
  STATE_PREPARING: "preparing",
  STATE_WAITING_FOR_ANSWER: "waiting for an answer",
  STATE_WAITING_FOR_TURN: "waiting for a message",
};

const nameOf = ({ scenario, runId }: v1.RunStatus): string => scenario || runId;
const stateOf = ({ state }: v1.RunStatus): string => STATES[state] ?? "running";

export class StatusBar {
  readonly #item = vscode.window.createStatusBarItem("cowork", vscode.StatusBarAlignment.Left);
  readonly #subscriptions: { dispose(): void }[];

  constructor(
    private readonly projects: Projects,
    private readonly inbox: Inbox,
  ) {
    this.#item.name = "cowork";
    this.#subscriptions = [
      this.#item,
      projects.onDidChange(() => {
        this.#update();
      }),
      command("cowork.cancelRun", () => this.#cancel()),
    ];
  }

  dispose(): void {
    for (const it of this.#subscriptions) it.dispose();
  }

  /** A folder inside another has its runs in both. */
  #runs() {
    return [...new Map(this.projects.all.flatMap((project) => [...project.runs])).values()];
  }

  #update(): void {
    const [runs, waiting] = [this.#runs().map(({ status }) => status), this.inbox.waiting().length];
    const problems = this.projects.all.flatMap((project) => [...project.problems]);
    const listed = runs.map((run) => `${oneLine(nameOf(run))}: ${stateOf(run)}`);
    const [first] = runs;
    if (waiting > 0) {
      this.#show(`$(question) cowork: ${count(waiting, "gate")} to answer`, listed, "cowork.answerGate", true);
    } else if (first) {
      const what = runs.length === 1 ? label(nameOf(first)) : count(runs.length, "run");
      this.#show(`$(sync~spin) cowork: ${what}`, listed, "cowork.cancelRun", false);
    } else if (problems[0]) {
      const reasons = problems.map(([what, error]) => `${what}: ${explain(error)}`);
      this.#show(
        `$(warning) cowork: ${problems[0][0]}`,
        [...new Set(reasons), "Click to try again."],
        "cowork.retry",
        true,
      );
    } else {
      this.#item.hide();
    }
  }

  #show(text: string, tooltip: string[], command: string, needsUser: boolean): void {
    const backgroundColor = needsUser ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    Object.assign(this.#item, { text, tooltip: tooltip.join("\n"), command, backgroundColor }).show();
  }

  async #cancel(): Promise<void> {
    const items = this.#runs().map((run) => ({
      label: label(nameOf(run.status)),
      description: `${stateOf(run.status)}, ${label(run.status.runId)}`,
      ...run,
    }));
    if (items.length === 0) return void vscode.window.showInformationMessage("Nothing is running.");
    const chosen = await vscode.window.showQuickPick(items, {
      canPickMany: true,
      placeHolder: "Tick the runs to cancel",
    });
    await Promise.all((chosen ?? []).map(({ client, status }) => client.cancelRun(status.runId)));
  }
}
