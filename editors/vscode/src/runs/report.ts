// The HTML report, in a tab.

import type { ReportRequest } from "cowork-sdk";
import * as vscode from "vscode";
import { command } from "../messages";
import { oneLine } from "../plain";
import type { Project } from "../project";
import type { Projects } from "../projects";
import type { Explorer } from "../tests/explorer";
import type { Subject } from "../tests/tree";
import { chooseRun } from "./choose";

export async function showReport(project: Project, name: string, request: ReportRequest): Promise<void> {
  const { content } = await project.daemon.use((client) => client.report(request));
  // The page needs no script and no file, and it shows what a skill wrote.
  const options = { enableScripts: false, enableForms: false, localResourceRoots: [], enableFindWidget: true };
  const panel = vscode.window.createWebviewPanel(
    "cowork.report",
    `Report: ${oneLine(name)}`,
    vscode.ViewColumn.Active,
    options,
  );
  panel.webview.html = content;
}

export function registerReports(projects: Projects, explorer: Explorer): vscode.Disposable[] {
  return [
    command("cowork.openReport", async (subject?: Subject) => {
      const chosen = await chooseRun(projects, explorer, subject);
      if (chosen) await showReport(chosen.project, chosen.name, { targets: chosen.reportTargets });
    }),
  ];
}
