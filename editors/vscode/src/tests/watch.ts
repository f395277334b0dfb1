// A continuous run of one project's tests, through a `watch` job. It never spends.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { log, withHint } from "../messages";
import type { Project } from "../project";
import type { Projects } from "../projects";
import { follow, whyLost } from "./job";
import type { Round } from "./round";
import type { Test, Tree } from "./tree";

const LEFT_OUT = "a continuous run spends nothing. It reruns a scenario's cassette, if there is one";

export interface Watching {
  project: Project;
  projects: Projects;
  tree: Tree;
  request: vscode.TestRunRequest;
  newRound: () => Round;
}

export class Watch {
  /** Those that were begun since the job was last idle. */
  #rounds: Round[] = [];
  #job: { targets: string; stop: AbortController; ended: Promise<void>; isOver: boolean } | undefined;
  readonly #subscriptions: vscode.Disposable[];

  constructor(private readonly watching: Watching) {
    // A job ends with its daemon. The next one starts when there is a daemon again, or something to test.
    const resume = (): void => {
      if (this.#job?.isOver) this.#restart();
    };
    this.#subscriptions = [
      watching.tree.onDidChange(() => {
        if (this.#targets().join("\0") !== this.#job?.targets) this.#restart();
      }),
      watching.projects.onDidOutdate(resume),
      vscode.workspace.onDidSaveTextDocument(resume),
    ];
    this.#restart();
  }

  dispose(): void {
    for (const it of this.#subscriptions) it.dispose();
    this.#job?.stop.abort();
  }

  #selected(): Test[] {
    const { tree, request, project } = this.watching;
    return tree.selected(request).filter((test) => test.project === project);
  }

  #targets(): string[] {
    return this.#selected().flatMap(({ kind, target }) => (kind === "eval" ? [] : target));
  }

  #restart(): void {
    const [earlier, targets, stop] = [this.#job, this.#targets(), new AbortController()];
    earlier?.stop.abort();
    const run = async (): Promise<void> => {
      await earlier?.ended;
      if (!stop.signal.aborted) await this.#run(targets, stop.signal);
      // With no target, only a new test is a reason to start again.
      job.isOver = targets.length > 0;
    };
    const job = { targets: targets.join("\0"), stop, ended: run(), isOver: false };
    this.#job = job;
  }

  async #run(targets: string[], signal: AbortSignal): Promise<void> {
    const { project, tree } = this.watching;
    for (const test of this.#selected()) this.#round().enqueue(test);
    if (targets.length === 0) {
      this.#end("skipped", LEFT_OUT);
      return;
    }
    const request = { mode: "JOB_MODE_WATCH" as const, targets, run: { onUnanswered: project.onUnanswered } };
    // A scenario's cassette runs in its place, whether or not that was selected.
    const tests = (): Test[] => tree.all.filter((test) => test.project === project && test.kind !== "eval");
    const print = (line: string): void => {
      log.info(line);
      this.#rounds.at(-1)?.print([line]);
    };
    const onEvent = ({ watch }: v1.JobEvent): void => {
      if (watch?.refused) print(`warning: ${withHint(watch.refused)}`);
      if (watch?.idle) this.#end("skipped", LEFT_OUT);
      const outdated = watch?.superseded && project.absolute(watch.superseded.file);
      const test = outdated && tests().find(({ target }) => target === outdated);
      if (test) this.#round(test).enqueue(test);
    };
    try {
      const round = (test: Test): Round => this.#round(test);
      const { error } = await follow({ project, request, signal, tests, round, print, onEvent });
      const why = error ? withHint(error) : "The watch has ended.";
      print(why);
      // That is how it is refused when each of its tests would spend.
      if (error?.category === "CATEGORY_USAGE" && !error.cancelled) this.#end("skipped", LEFT_OUT);
      else this.#end(error?.cancelled ? "skipped" : "errored", why);
    } catch (error) {
      if (signal.aborted) this.#end("skipped", "cancelled");
      else this.#end("errored", whyLost(error));
    }
  }

  /** VS Code keeps a test's worst state within a round, so a test that runs again needs another. */
  #round(starting?: Test): Round {
    const last = this.#rounds.at(-1);
    if (last && !(starting && last.hasSettled(starting))) return last;
    const round = this.watching.newRound();
    round.run.token.onCancellationRequested(() => {
      if (this.#rounds.includes(round)) this.#job?.stop.abort();
    });
    this.#rounds.push(round);
    return round;
  }

  #end(state: "skipped" | "errored", why: string): void {
    for (const round of this.#rounds.splice(0)) round.end(state, why);
  }
}
