// A workspace folder: its daemon, its paths, and what its runs are doing.

import { realpathSync } from "node:fs";
import { relative, resolve } from "node:path";
import type { Client, v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { Daemon } from "./daemon";
import { explain, log } from "./messages";

export interface OpenGate {
  gate: v1.Gate;
  /** Only the daemon that has the run can take the answer. */
  client: Client;
  project: Project;
}

export function gateKey({ runId, number }: Pick<v1.Gate, "runId" | "number">): string {
  return `${runId}#${number}`;
}

export class Project {
  /** The runs that are under way, from any client. */
  readonly runs = new Map<string, { status: v1.RunStatus; client: Client }>();
  readonly gates = new Map<string, OpenGate>();
  /** Why something that the user did not ask for, such as linting, has last failed. */
  readonly problems = new Map<string, unknown>();
  readonly daemon: Daemon;
  /** The daemon's paths have their links resolved, and the editor's do not. */
  readonly #real: string;

  constructor(
    readonly folder: vscode.WorkspaceFolder,
    private readonly events: { changed: () => void; reached: () => void },
  ) {
    this.#real = realpathSync(folder.uri.fsPath);
    this.daemon = new Daemon({
      cwd: this.#real,
      program: () => vscode.workspace.getConfiguration("cowork", folder).get("path", ""),
      follow: (client) => this.#follow(client),
    });
  }

  /** What becomes of a gate that no rule answers, in a run that the editor starts. */
  get onUnanswered(): v1.RunRequest_OnUnanswered {
    const asks = vscode.workspace.getConfiguration("cowork", this.folder).get<boolean>("askAtGates", true);
    return asks ? "ON_UNANSWERED_WAIT" : "ON_UNANSWERED_FAIL";
  }

  /** For a path that the daemon gave. */
  absolute(path: string): string {
    return resolve(this.#real, path);
  }

  shown(path: string): string {
    return relative(this.#real, this.absolute(path));
  }

  /** Names the files in a message from this folder. */
  shorten(message: string): string {
    return message.replaceAll(`${this.#real}/`, "");
  }

  uriOf(path: string): vscode.Uri {
    const within = this.shown(path);
    return within.startsWith("../")
      ? vscode.Uri.file(this.absolute(path))
      : vscode.Uri.joinPath(this.folder.uri, within);
  }

  /** For a file of this folder. */
  pathOf(uri: vscode.Uri): string {
    return this.absolute(relative(this.folder.uri.fsPath, uri.fsPath));
  }

  /** For work that nobody waits for. Its failure goes to the status bar, and gives `undefined`. */
  async quietly<T>(what: string, work: (client: Client) => Promise<T>): Promise<T | undefined> {
    try {
      const done = await this.daemon.use(work);
      this.problems.delete(what);
      return done;
    } catch (error) {
      log.error(`${what}: ${explain(error)}`);
      this.problems.set(what, error);
      return undefined;
    } finally {
      this.events.changed();
    }
  }

  async #follow(client: Client): Promise<void> {
    const ended = new AbortController();
    const scope = { project: ".", signal: ended.signal };
    const runs = async (): Promise<void> => {
      for await (const status of client.watchStatus(scope)) {
        if (status.endedAtUnixMs === undefined) this.runs.set(status.runId, { status, client });
        else this.runs.delete(status.runId);
        this.events.changed();
      }
    };
    const gates = async (): Promise<void> => {
      for await (const { runId, opened, closed, runEnded } of client.watchGates(scope)) {
        if (opened) this.gates.set(gateKey(opened), { gate: opened, client, project: this });
        if (closed) this.gates.delete(gateKey({ runId, number: closed.number }));
        if (runEnded) for (const [key, { gate }] of this.gates) if (gate.runId === runId) this.gates.delete(key);
        this.events.changed();
      }
    };
    this.problems.clear();
    this.events.reached();
    await Promise.race([runs(), gates()]).catch((error: unknown) => {
      log.warn(`lost the daemon: ${explain(error)}`);
    });
    ended.abort();
    for (const all of [this.runs, this.gates]) for (const [key, it] of all) if (it.client === client) all.delete(key);
    this.events.changed();
  }
}
