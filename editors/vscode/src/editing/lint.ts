// Lints open files as they are typed. The daemon decides which are ours, and which linter each gets.

import * as vscode from "vscode";
import type { Projects } from "../projects";
import type { Findings } from "./findings";

const PAUSE_MS = 250;
/** The daemon's limit for a file that it lints. */
const MAX_BYTES = 8 << 20;

/** Past the limit there is no text to send. */
export function textToSend(document: vscode.TextDocument): string | undefined {
  const text = document.getText();
  return Buffer.byteLength(text) <= MAX_BYTES ? text : undefined;
}

export class Linter {
  readonly #timers = new Map<vscode.TextDocument, NodeJS.Timeout>();
  readonly #subscriptions: vscode.Disposable[];

  constructor(
    private readonly projects: Projects,
    private readonly findings: Findings,
  ) {
    const one = this.#schedule.bind(this);
    // A finding may be about another file, such as a script that is missing.
    const all = (): void => {
      vscode.workspace.textDocuments.forEach(one);
    };
    this.#subscriptions = [
      vscode.workspace.onDidOpenTextDocument(one),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        one(document);
      }),
      vscode.workspace.onDidCloseTextDocument((document) => {
        clearTimeout(this.#timers.get(document));
        this.#timers.delete(document);
        findings.clearLinted(document.uri);
      }),
      vscode.workspace.onDidSaveTextDocument(all),
      vscode.workspace.onDidCreateFiles(all),
      vscode.workspace.onDidDeleteFiles(all),
      vscode.workspace.onDidRenameFiles(all),
      projects.onDidOutdate(all),
    ];
  }

  dispose(): void {
    for (const timer of this.#timers.values()) clearTimeout(timer);
    for (const it of this.#subscriptions) it.dispose();
  }

  #schedule(document: vscode.TextDocument): void {
    if (document.uri.scheme !== "file" || !/\.(ya?ml|md|json)$/i.test(document.uri.path)) return;
    clearTimeout(this.#timers.get(document));
    const timer = setTimeout(() => void this.#lint(document, () => this.#timers.get(document) === timer), PAUSE_MS);
    this.#timers.set(document, timer);
  }

  async #lint(document: vscode.TextDocument, isLatest: () => boolean): Promise<void> {
    const project = this.projects.of(document.uri);
    const found = await project?.quietly("cannot lint", (client) => {
      const [path, text] = [project.pathOf(document.uri), textToSend(document)];
      return client.lint({
        linter: "LINTER_BY_FILE",
        targets: [path],
        unsaved: text === undefined ? [] : [{ path, text }],
      });
    });
    if (!isLatest()) return;
    if (found) this.findings.setLinted(document, found);
    else this.findings.clearLinted(document.uri);
  }
}
