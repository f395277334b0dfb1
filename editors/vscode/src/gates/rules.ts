// Saves an answer in its scenario.

import * as vscode from "vscode";
import { notice } from "../plain";
import { positionIn } from "../positions";
import type { OpenGate, Project } from "../project";

/** It is one insertion in the editor's buffer, so unsaved edits, comments, the encoding and the line ends all stay. */
async function save(project: Project, path: string, rulesJson: string[]): Promise<void> {
  const document = await vscode.workspace.openTextDocument(project.uriOf(path));
  const [{ version, isDirty }, text] = [document, document.getText()];
  const insertion = await project.daemon.use((client) => client.addRules({ path, text, rulesJson }));
  const editor = await vscode.window.showTextDocument(document);
  if (!insertion.location) return;
  const [at, edit] = [positionIn(document, insertion.location), new vscode.WorkspaceEdit()];
  edit.insert(document.uri, at, insertion.text);
  if (document.version !== version || !(await vscode.workspace.applyEdit(edit))) {
    throw new Error(`${project.shown(path)} could not be edited. Add this to its answers: ${rulesJson.join(", ")}`);
  }
  editor.revealRange(new vscode.Range(at, at));
  // Edits of the user's own are for the user to save.
  if (!isDirty) await document.save();
}

export async function offerRule({ gate, project }: OpenGate, rulesJson: string[]): Promise<void> {
  if (gate.scenarioFile === undefined || rulesJson.length === 0) return;
  const reach = gate.permission ? ` It will cover every call of ${gate.permission.tool}.` : "";
  const question = `Save this answer as a rule in ${project.shown(gate.scenarioFile)}?${reach}`;
  if (await vscode.window.showInformationMessage(notice(question), "Save as Rule")) {
    await save(project, gate.scenarioFile, rulesJson);
  }
}
