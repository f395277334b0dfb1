import * as vscode from "vscode";
import { registerCheck } from "./editing/check";
import { Findings } from "./editing/findings";
import { registerLanguage } from "./editing/language";
import { Linter } from "./editing/lint";
import { Inbox } from "./gates/inbox";
import { registerInstallHelp } from "./install";
import { command, log } from "./messages";
import { Projects } from "./projects";
import { registerRunFiles } from "./runs/files";
import { registerReports } from "./runs/report";
import { StatusBar } from "./status-bar";
import { registerDifferences } from "./tests/differences";
import { Explorer } from "./tests/explorer";
import { Texts } from "./texts";

/** VS Code calls this only in a trusted workspace, as `capabilities` in package.json asks. */
export function activate(context: vscode.ExtensionContext): void {
  const [projects, texts, findings] = [new Projects(), new Texts(), new Findings()];
  const [explorer, inbox] = [new Explorer(projects), new Inbox(projects, texts)];
  context.subscriptions.push(
    projects,
    texts,
    findings,
    explorer,
    inbox,
    new Linter(projects, findings),
    new StatusBar(projects, inbox),
    ...registerCheck(projects, findings),
    ...registerLanguage(projects),
    ...registerDifferences(explorer, texts),
    ...registerReports(projects, explorer),
    ...registerRunFiles(projects, explorer),
    ...registerInstallHelp(projects, context),
    command("cowork.showLog", () => {
      log.show();
    }),
    log,
  );
  projects.open();
  void vscode.commands.executeCommand("setContext", "cowork.active", true);
}
