// Says how to install `cowork` when it is missing.

import * as vscode from "vscode";
import { NotInstalled } from "./daemon";
import { command } from "./messages";
import { notice } from "./plain";
import type { Projects } from "./projects";

export function registerInstallHelp(projects: Projects, context: vscode.ExtensionContext): vscode.Disposable[] {
  const offer = async (missing: NotInstalled): Promise<void> => {
    const actions = {
      "How to Install": ["markdown.showPreview", vscode.Uri.joinPath(context.extensionUri, "install.md")],
      "Open Setting": ["workbench.action.openSettings", "cowork.path"],
      "Try Again": ["cowork.retry"],
    } satisfies Record<string, [string, ...unknown[]]>;
    const names = Object.keys(actions) as (keyof typeof actions)[];
    const chosen = await vscode.window.showErrorMessage(notice(missing.message), ...names);
    if (chosen) await vscode.commands.executeCommand(...(actions[chosen] as [string, ...unknown[]]));
  };
  let isTold = false;
  return [
    projects.onDidChange(() => {
      const problems = projects.all.flatMap((project) => [...project.problems.values()]);
      const missing = problems.find((problem) => problem instanceof NotInstalled);
      if (missing && !isTold) void offer(missing);
      isTold = missing !== undefined;
    }),
    command("cowork.retry", () => {
      for (const project of projects.all) project.problems.clear();
      projects.open();
    }),
  ];
}
