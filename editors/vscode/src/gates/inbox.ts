// The open gates of every project, which the user is asked one at a time.

import * as vscode from "vscode";
import { command, showError } from "../messages";
import { label } from "../plain";
import { gateKey, type OpenGate } from "../project";
import type { Projects } from "../projects";
import type { Texts } from "../texts";
import { ask, subjectOf } from "./ask";
import { offerRule } from "./rules";

export class Inbox {
  /** A gate comes up once by itself. After that, the user has to call it up. */
  readonly #offered = new Set<string>();
  readonly #subscriptions: vscode.Disposable[];
  #asking: { key: string; closed: vscode.CancellationTokenSource } | undefined;

  constructor(
    private readonly projects: Projects,
    private readonly texts: Texts,
  ) {
    this.#subscriptions = [
      projects.onDidChange(() => {
        this.#advance();
      }),
      command("cowork.answerGate", () => this.#choose()),
    ];
  }

  /** Those that no program is there to answer. */
  waiting(): OpenGate[] {
    return [...this.#open().values()].filter(({ gate }) => !gate.forProgram);
  }

  dispose(): void {
    this.#asking?.closed.cancel();
    for (const it of this.#subscriptions) it.dispose();
  }

  /** A folder inside another has its gates in both. */
  #open(): Map<string, OpenGate> {
    return new Map(this.projects.all.flatMap((project) => [...project.gates]));
  }

  #advance(): void {
    const open = this.#open();
    for (const key of this.#offered) if (!open.has(key)) this.#offered.delete(key);
    if (this.#asking && !open.has(this.#asking.key)) this.#asking.closed.cancel();
    const next = this.waiting().find(({ gate }) => !this.#offered.has(gateKey(gate)));
    if (next && !this.#asking) this.#answer(next).catch(showError);
  }

  async #choose(): Promise<void> {
    const items = [...this.#open().values()].map((open) => ({
      label: label(subjectOf(open.gate)),
      description: label(open.gate.scenario),
      open,
    }));
    if (items.length === 0) return void vscode.window.showInformationMessage("No run is waiting for an answer.");
    const chosen =
      items.length === 1 ? items[0] : await vscode.window.showQuickPick(items, { placeHolder: "Which gate?" });
    if (chosen) await this.#answer(chosen.open);
  }

  async #answer(open: OpenGate): Promise<void> {
    const { gate, client } = open;
    const asking = { key: gateKey(gate), closed: new vscode.CancellationTokenSource() };
    this.#offered.add(asking.key);
    this.#asking = asking;
    const showWhole = (): void => {
      const whole = JSON.stringify(JSON.parse(gate.requestJson), undefined, 2);
      void vscode.window.showTextDocument(this.texts.add("gate", "request.json", whole), { preserveFocus: true });
    };
    try {
      const reply = await ask({ gate, token: asking.closed.token, showWhole });
      if (!reply) return;
      const request = { ...reply, runId: gate.runId, gate: gate.number, byHuman: true };
      offerRule(open, (await client.raw.gates.answerGate(request)).rulesJson).catch(showError);
    } finally {
      if (this.#asking === asking) this.#asking = undefined;
      this.#advance();
    }
  }
}
