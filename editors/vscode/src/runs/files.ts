// The files that a run left. The daemon reads them, so no link that a skill made is followed, and secrets are taken out.

import { createHash } from "node:crypto";
import * as vscode from "vscode";
import { command, explain } from "../messages";
import { count, label } from "../plain";
import type { Project } from "../project";
import type { Projects } from "../projects";
import type { Explorer } from "../tests/explorer";
import type { Subject } from "../tests/tree";
import { chooseRun } from "./choose";

const SCHEME = "cowork-run";

/** The runs by the first part of their files' paths. A query would not reach an image's preview. */
type Origins = Map<string, { project: Project; dir: string }>;

/** A file system, and not a provider of text, so that images open too. */
function runFiles(origins: Origins): vscode.FileSystemProvider {
  const refuse = (uri: vscode.Uri): never => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  const readFile = async (uri: vscode.Uri): Promise<Uint8Array> => {
    const [, run = "", ...path] = uri.path.split("/");
    const origin = origins.get(run);
    if (!origin) throw vscode.FileSystemError.FileNotFound(uri);
    return origin.project.daemon
      .use((client) => client.readFile(origin.dir, path.join("/")))
      .catch((error: unknown) => {
        throw vscode.FileSystemError.Unavailable(explain(error));
      });
  };
  return {
    onDidChangeFile: new vscode.EventEmitter<vscode.FileChangeEvent[]>().event,
    watch: () => vscode.Disposable.from(),
    stat: async (uri) => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: (await readFile(uri)).length }),
    readFile,
    readDirectory: () => [],
    createDirectory: refuse,
    writeFile: refuse,
    delete: refuse,
    rename: refuse,
  };
}

export function registerRunFiles(projects: Projects, explorer: Explorer): vscode.Disposable[] {
  const origins: Origins = new Map();
  const open = async (subject?: Subject): Promise<void> => {
    const chosen = await chooseRun(projects, explorer, subject);
    if (!chosen) return;
    const { project, name, runs } = chosen;
    const items: (vscode.QuickPickItem & { uri: vscode.Uri })[] = [];
    for (const { dir, variant } of runs) {
      const { artifacts } = await project.daemon.use((client) => client.inspect(dir));
      if (!artifacts) throw new Error(`The files of ${name} were not recorded, as happens when a run is cut short.`);
      const run = createHash("sha256").update(dir).digest("hex").slice(0, 12);
      origins.set(run, { project, dir });
      for (const { path, bytes } of artifacts.files) {
        const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${run}/${path}` });
        items.push({ label: label(path), description: label(`${variant} ${count(bytes, "byte")}`), uri });
      }
    }
    if (items.length === 0) return void vscode.window.showInformationMessage("The run left no file.");
    const file = await vscode.window.showQuickPick(items, { placeHolder: "Which file?" });
    if (file) await vscode.commands.executeCommand("vscode.open", file.uri);
  };
  return [
    vscode.workspace.registerFileSystemProvider(SCHEME, runFiles(origins), {
      isCaseSensitive: true,
      isReadonly: true,
    }),
    command("cowork.openFile", open),
  ];
}
