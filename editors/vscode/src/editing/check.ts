// The command that runs `check` on a folder.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { command, withHint } from "../messages";
import { count, notice } from "../plain";
import type { Project } from "../project";
import type { Projects } from "../projects";
import { showReport } from "../runs/report";
import { signalOf } from "../signals";
import type { Findings } from "./findings";

/** `undefined` if the user cancels. */
function run(project: Project, target: vscode.Uri): Thenable<v1.Job | undefined> {
  const options = { location: vscode.ProgressLocation.Notification, title: "cowork check", cancellable: true };
  return vscode.window.withProgress(options, async (progress, token) => {
    const onEvent = ({ phase, run }: v1.JobEvent): void => {
      const message = run?.download ? `downloading ${run.download.what}` : phase;
      if (message) progress.report({ message: notice(message) });
    };
    const request = { mode: "JOB_MODE_CHECK" as const, targets: [project.pathOf(target)] };
    try {
      return await project.daemon.use((client) =>
        client.runJob(request, { signal: signalOf(token) }).wait({ onEvent }),
      );
    } catch (error) {
      if (token.isCancellationRequested) return undefined;
      throw error;
    }
  });
}

function summary({ findings, notChecked, parts }: v1.Check): string {
  const errors = findings.filter(({ severity }) => severity === "SEVERITY_ERROR").length;
  const found = `${count(errors, "error")} and ${count(findings.length - errors, "other finding")}`;
  const left = notChecked.length > 0 ? ` ${count(notChecked.length, "thing")} could not be checked.` : "";
  return `cowork check: ${found} in ${count(parts.length, "part")}.${left}`;
}

async function tell(project: Project, { outcome, error, jobId }: v1.Job, check: v1.Check): Promise<void> {
  const isClean = outcome === "OUTCOME_PASSED" && check.notChecked.length === 0;
  const show = isClean ? vscode.window.showInformationMessage : vscode.window.showWarningMessage;
  if (await show(notice(`${summary(check)} ${error ? withHint(error) : ""}`), "Open Report")) {
    await showReport(project, "check", { jobId });
  }
}

export function registerCheck(projects: Projects, findings: Findings): vscode.Disposable[] {
  const check = async (folder?: vscode.Uri): Promise<void> => {
    const project = folder ? projects.of(folder) : await projects.pick();
    if (!project) return;
    // It reads the files on disk.
    await vscode.workspace.saveAll();
    const target = folder ?? project.folder.uri;
    const job = await run(project, target);
    if (!job) return;
    if (!job.check)
      throw new Error(`cowork check has not finished: ${job.error ? withHint(job.error) : "it gave no result"}`);
    const all = [...job.check.findings, ...job.check.notChecked];
    findings.setChecked(
      target,
      all.map((finding) => [finding.location?.file ? project.uriOf(finding.location.file) : target, finding]),
    );
    if (all.length > 0) await vscode.commands.executeCommand("workbench.panel.markers.view.focus");
    await tell(project, job, job.check);
  };
  return [command("cowork.check", check)];
}
