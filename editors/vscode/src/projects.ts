// A `Project` for each folder of the workspace.

import * as vscode from "vscode";
import { explain, log } from "./messages";
import { label } from "./plain";
import { Project } from "./project";

export class Projects {
  readonly #all = new Map<string, Project>();
  readonly #changed = new vscode.EventEmitter<void>();
  readonly #outdated = new vscode.EventEmitter<void>();
  /** Some project's runs, gates or problems have changed. */
  readonly onDidChange = this.#changed.event;
  /** The folders, the settings or the daemon have changed, so tests and findings are to be asked for again. */
  readonly onDidOutdate = this.#outdated.event;
  readonly #subscriptions = [
    vscode.workspace.onDidChangeWorkspaceFolders(() => {
      this.open();
    }),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("cowork")) this.open();
    }),
  ];

  get all(): Project[] {
    return [...this.#all.values()];
  }

  of(uri: vscode.Uri): Project | undefined {
    const folder = uri.scheme === "file" ? vscode.workspace.getWorkspaceFolder(uri) : undefined;
    return folder && this.#all.get(folder.uri.toString());
  }

  async pick(): Promise<Project | undefined> {
    if (this.#all.size === 0)
      throw new Error("cowork works on a folder. Open the one that holds your plugin or tests.");
    if (this.#all.size === 1) return this.all[0];
    const items = this.all.map((project) => ({ label: label(project.folder.name), project }));
    return (await vscode.window.showQuickPick(items, { placeHolder: "Which folder?" }))?.project;
  }

  /** Brings the projects in line with the workspace. */
  open(): void {
    const local = (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => uri.scheme === "file");
    const folders = new Map(local.map((folder) => [folder.uri.toString(), folder]));
    for (const [key, project] of this.#all) {
      if (folders.has(key)) continue;
      project.daemon.dispose();
      this.#all.delete(key);
    }
    const events = {
      changed: this.#changed.fire.bind(this.#changed),
      reached: this.#outdated.fire.bind(this.#outdated),
    };
    for (const [key, folder] of folders) {
      try {
        if (!this.#all.has(key)) this.#all.set(key, new Project(folder, events));
      } catch (error) {
        // A workspace may name a folder that is gone.
        log.warn(`cannot open ${folder.name}: ${explain(error)}`);
      }
    }
    this.#changed.fire();
    this.#outdated.fire();
  }

  dispose(): void {
    for (const it of [...this.#subscriptions, ...this.all.map(({ daemon }) => daemon)]) it.dispose();
  }
}
