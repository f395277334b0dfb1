// What the user is told when something fails.

import { CoworkError } from "cowork-sdk";
import * as vscode from "vscode";
import { notice, printable } from "./plain";

export const log = vscode.window.createOutputChannel("cowork", { log: true });

export function withHint({ message, hint }: { message: string; hint?: string | undefined }): string {
  return printable(hint ? `${message}\n${hint}` : message);
}

export function explain(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error instanceof CoworkError ? withHint(error) : printable(error.message);
}

export function showError(error: unknown): void {
  log.error(explain(error));
  void vscode.window.showErrorMessage(notice(explain(error)));
}

/** VS Code would show a command's error without its hint. */
export function command(name: string, work: (...args: never[]) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(name, async (...args: never[]) => {
    try {
      await work(...args);
    } catch (error) {
      showError(error);
    }
  });
}
