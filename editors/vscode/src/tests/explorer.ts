// The Test Explorer's controller: it keeps the tree current, and starts runs.

import * as vscode from "vscode";
import { showError } from "../messages";
import type { Projects } from "../projects";
import { signalOf } from "../signals";
import { Round } from "./round";
import { runOnce } from "./run";
import { type Test, Tree } from "./tree";
import { Watch } from "./watch";

const PAUSE_MS = 400;

export function differencesOf({ last }: Test) {
  return (last?.results ?? []).flatMap(({ result }) => result?.divergences ?? []).filter(({ fails }) => fails);
}

export class Explorer {
  readonly tree: Tree;
  readonly #controller = vscode.tests.createTestController("cowork", "cowork");
  readonly #profile: vscode.TestRunProfile;
  readonly #ran = new vscode.EventEmitter<Test[]>();
  /** A run that the user started has ended. */
  readonly onDidRun = this.#ran.event;
  readonly #subscriptions: { dispose(): void }[];
  #refreshTimer: NodeJS.Timeout | undefined;
  #menuTimer: NodeJS.Timeout | undefined;

  constructor(private readonly projects: Projects) {
    this.tree = new Tree(this.#controller, projects);
    this.#controller.refreshHandler = () => this.tree.refresh();
    const handler = (request: vscode.TestRunRequest, token: vscode.CancellationToken): Promise<void> =>
      (request.continuous ? this.#watch(request, token) : this.#run(request, false, token)).catch(showError);
    this.#profile = this.#controller.createRunProfile(
      "Run",
      vscode.TestRunProfileKind.Run,
      handler,
      true,
      undefined,
      true,
    );

    const files = vscode.workspace.createFileSystemWatcher("**/*");
    const changed = (uri: vscode.Uri): void => {
      // A folder that is moved or deleted is one event, and has no extension.
      const mayHoldTests = /\.(ya?ml|json|md)$|\/[^./]+$/i.test(uri.path);
      if (mayHoldTests && !/\/(\.git|node_modules)\//.test(uri.path)) this.#refreshSoon();
    };
    this.#subscriptions = [
      this.#controller,
      files,
      files.onDidCreate(changed),
      files.onDidDelete(changed),
      files.onDidChange((uri) => {
        if (/\.(ya?ml|json|md)$/i.test(uri.path)) changed(uri);
      }),
      projects.onDidOutdate(() => {
        this.#refreshSoon();
      }),
    ];
  }

  /** Reruns a cassette, which takes the differences. */
  accept(test: Test): Promise<void> {
    return this.#run(new vscode.TestRunRequest([test.item], undefined, this.#profile), true);
  }

  dispose(): void {
    clearTimeout(this.#refreshTimer);
    clearTimeout(this.#menuTimer);
    for (const it of this.#subscriptions) it.dispose();
  }

  #refreshSoon(): void {
    clearTimeout(this.#refreshTimer);
    this.#refreshTimer = setTimeout(() => void this.tree.refresh().catch(showError), PAUSE_MS);
  }

  #round(request: vscode.TestRunRequest): Round {
    return new Round(this.#controller.createTestRun(request), () => {
      this.#menuTimer ??= setTimeout(() => {
        this.#menuTimer = undefined;
        this.#updateMenus();
      });
    });
  }

  #updateMenus(): void {
    const lists: Record<string, (test: Test) => boolean> = {
      "cowork.testsWithRun": ({ last }) => last !== undefined,
      "cowork.testsWithDifference": (test) => differencesOf(test).length > 0,
      "cowork.testsToAccept": (test) => differencesOf(test).some(({ acceptable }) => acceptable),
    };
    for (const [name, applies] of Object.entries(lists)) {
      const ids = this.tree.all.filter(applies).map(({ item }) => item.id);
      void vscode.commands.executeCommand("setContext", name, ids);
    }
  }

  async #run(request: vscode.TestRunRequest, accepts: boolean, ...tokens: vscode.CancellationToken[]): Promise<void> {
    const round = this.#round(request);
    const signal = signalOf(round.run.token, ...tokens);
    // At once, since VS Code takes no state from a run some time after it was cancelled.
    signal.addEventListener("abort", () => {
      round.end("skipped", "cancelled");
    });
    const enqueued = (): Test[] => {
      const tests = this.tree.selected(request);
      for (const test of tests) round.enqueue(test);
      return tests;
    };
    try {
      enqueued();
      // VS Code has just saved the open files, and one of them may no longer load.
      await this.tree.refresh();
      if (signal.aborted) return;
      const tests = enqueued();
      for (const [project, why] of this.tree.unlisted) {
        round.leave(
          tests.filter((test) => test.project === project),
          "errored",
          why,
        );
      }
      await runOnce(tests, { round, signal, accepts });
      if (!accepts) this.#ran.fire(tests);
    } finally {
      if (!signal.aborted) round.end("errored", "It was not run: its file is gone, or is no test any more.");
    }
  }

  async #watch(request: vscode.TestRunRequest, token: vscode.CancellationToken): Promise<void> {
    await this.tree.refresh();
    if (token.isCancellationRequested) return;
    // A request of its own makes each round an entry of its own in the Test Results.
    const newRound = (): Round =>
      this.#round(new vscode.TestRunRequest(request.include, request.exclude, this.#profile, true));
    const { projects, tree } = this;
    const watches = vscode.Disposable.from(
      ...projects.all.map((project) => new Watch({ project, projects, tree, request, newRound })),
    );
    token.onCancellationRequested(() => void watches.dispose());
  }
}
