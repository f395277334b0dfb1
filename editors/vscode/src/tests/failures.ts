// Why a test has not passed, as messages on the lines that they are about.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { withHint } from "../messages";
import { printable } from "../plain";
import { restOfLine } from "../positions";
import type { Test } from "./tree";

/** On the test's own line, unless there is a better one. */
export function messageAt(test: Test, text: string, at?: v1.Location): vscode.TestMessage {
  const { uri, range } = at ? { uri: test.project.uriOf(at.file), range: restOfLine(at) } : test.item;
  const message = new vscode.TestMessage(printable(test.project.shorten(text)));
  if (uri && range) message.location = new vscode.Location(uri, range);
  return message;
}

function sides(expected: string | undefined, actual: string | undefined): Partial<vscode.TestMessage> {
  return expected === undefined || actual === undefined ? {} : { expectedOutput: expected, actualOutput: actual };
}

export function failures(test: Test, { result, error, lane }: v1.TestResult): vscode.TestMessage[] {
  const at = (text: string, location?: v1.Location): vscode.TestMessage =>
    messageAt(test, lane ? `[${lane}] ${text}` : text, location);
  const stopped = error ? [at(withHint(error))] : [];
  // What stopped a run is its one failure: no assertion was evaluated.
  if (!result || (result.partial && error)) return stopped;
  const checks = result.assertions
    .filter(({ outcome }) => outcome !== "OUTCOME_PASSED")
    .map((it) => Object.assign(at(it.message ?? it.text, it.location), sides(it.expected, it.actual)));
  const differences = result.divergences
    .filter(({ fails }) => fails)
    .map(({ message, diff, recorded, current, acceptable }) =>
      Object.assign(at(diff && recorded === undefined ? `${message}\n${diff}` : message), sides(recorded, current), {
        contextValue: acceptable ? "cowork.acceptable" : "cowork.difference",
      }),
    );
  const signals = result.signals.filter(({ fails, code }) => fails && code !== "assertion" && code !== "divergence");
  return [...checks, ...differences, ...signals.map(({ code, message }) => at(`${code}: ${message}`)), ...stopped];
}
