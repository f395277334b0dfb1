// Asks before anything spends. The daemon says what would, and refuses it without consent.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { count, oneLine } from "../plain";

const MAX_LISTED = 12;
const SPEND = "Run and Spend";

export function listing(lines: string[]): string {
  const rest = lines.length > MAX_LISTED ? [`and ${lines.length - MAX_LISTED} more`] : [];
  return [...lines.slice(0, MAX_LISTED).map(oneLine), ...rest].join("\n");
}

/** `undefined` if the user cancels. The first button is the default, so the free choice leads. */
export async function askForScenarios(paid: string[], hasFree: boolean): Promise<"all" | "free" | undefined> {
  const question = `${count(paid.length, "test")} would call a real model, which costs money.`;
  const buttons = hasFree ? ["Run Only the Free Tests", SPEND] : [SPEND];
  const chosen = await vscode.window.showWarningMessage(question, { modal: true, detail: listing(paid) }, ...buttons);
  return chosen === undefined ? undefined : chosen === SPEND ? "all" : "free";
}

export async function askForEval({ cases, paidRuns, guessedRuns, estimateUsd }: v1.EvalPlanned): Promise<boolean> {
  const question = `This eval would call a real model, for about $${estimateUsd.toFixed(2)}.`;
  const guess =
    guessedRuns > 0 ? ` The price of ${guessedRuns} of them is a guess, since their case has never run here.` : "";
  const detail = `It makes ${count(paidRuns, "paid run")} of ${count(cases, "case")}.${guess} The estimate is no limit.`;
  return (await vscode.window.showWarningMessage(question, { modal: true, detail }, SPEND)) === SPEND;
}
