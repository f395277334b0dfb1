// The findings of `lint` and of `check`, as one list of problems.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { withHint } from "../messages";
import { restOfLine } from "../positions";

const SEVERITIES: Partial<Record<v1.Finding_Severity, vscode.DiagnosticSeverity>> = {
  SEVERITY_ERROR: vscode.DiagnosticSeverity.Error,
  SEVERITY_WARNING: vscode.DiagnosticSeverity.Warning,
};

function diagnostic(source: string, finding: v1.Finding, document?: vscode.TextDocument): vscode.Diagnostic {
  const { message, fix, lane, location, severity, rule } = finding;
  const text = withHint({ message: lane ? `${message} (on the ${lane} lane)` : message, hint: fix });
  const level = SEVERITIES[severity] ?? vscode.DiagnosticSeverity.Information;
  return Object.assign(new vscode.Diagnostic(restOfLine(location, document), text, level), { source, code: rule });
}

function has(findings: v1.Finding[], { rule, message }: v1.Finding): boolean {
  return findings.some((other) => other.rule === rule && other.message === message);
}

/** `check` also lints. While a file is open the live finding stands for both, so that a fix clears it at once. */
export class Findings {
  readonly #collection = vscode.languages.createDiagnosticCollection("cowork");
  readonly #linted = new Map<string, { document: vscode.TextDocument; findings: v1.Finding[] }>();
  readonly #checked = new Map<string, v1.Finding[]>();
  readonly #alsoLinted = new WeakSet<v1.Finding>();

  setLinted(document: vscode.TextDocument, findings: v1.Finding[]): void {
    const key = document.uri.toString();
    this.#linted.set(key, { document, findings });
    const isFixed = (it: v1.Finding): boolean => !document.isDirty && this.#alsoLinted.has(it) && !has(findings, it);
    const left = this.#checked.get(key)?.filter((it) => !isFixed(it));
    if (left) this.#checked.set(key, left);
    this.#show(key);
  }

  clearLinted(uri: vscode.Uri): void {
    if (this.#linted.delete(uri.toString())) this.#show(uri.toString());
  }

  /** They replace what an earlier check found in `target` and below it. */
  setChecked(target: vscode.Uri, findings: [vscode.Uri, v1.Finding][]): void {
    const earlier = [...this.#checked.keys()].filter((key) => `${key}/`.startsWith(`${target.toString()}/`));
    const keys = new Set([...earlier, ...findings.map(([uri]) => uri.toString())]);
    for (const key of keys) this.#checked.set(key, []);
    for (const [uri, finding] of findings) this.#checked.get(uri.toString())?.push(finding);
    for (const key of keys) this.#show(key);
  }

  dispose(): void {
    this.#collection.dispose();
  }

  #show(key: string): void {
    const { document, findings = [] } = this.#linted.get(key) ?? {};
    const checked = this.#checked.get(key) ?? [];
    for (const finding of checked) if (has(findings, finding)) this.#alsoLinted.add(finding);
    this.#collection.set(vscode.Uri.parse(key), [
      ...findings.map((it) => diagnostic("cowork lint", it, document)),
      ...checked
        .filter((it) => !document || !this.#alsoLinted.has(it))
        .map((it) => diagnostic("cowork check", it, document)),
    ]);
  }
}
