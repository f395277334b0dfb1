// A job's events, as lines for the test output.

import type { v1 } from "cowork-sdk";
import { count } from "../plain";

const MARKS: Partial<Record<v1.Activity_Kind, string>> = {
  KIND_TEXT: "│",
  KIND_TOOL_CALL: "→",
  KIND_TOOL_RESULT: "←",
  KIND_TOOL_ERROR: "✗",
  KIND_DECISION: "?",
  KIND_EGRESS_DENIED: "refused:",
};

const WORDS: Partial<Record<v1.Outcome, string>> = { OUTCOME_PASSED: "PASS", OUTCOME_FAILED: "FAIL" };

export function noteLine({ level, message }: v1.Note): string {
  return `${level === "LEVEL_WARNING" ? "warning" : "note"}: ${message}`;
}

export function runLines({ note, download, started, activity, gateOpened }: v1.RunEvent): string[] {
  if (note) return [noteLine(note)];
  if (download) return [`downloading ${download.what}: ${Math.round(download.receivedBytes / 1e6)} MB`];
  if (started) return [`started at ${started.tier}, in the ${started.sandbox} sandbox, model: ${started.modelSource}`];
  if (gateOpened) return ["waiting for an answer"];
  const mark = activity && MARKS[activity.kind];
  if (!mark) return [];
  const text = `${activity.subject} ${activity.detail}`.trim();
  return text.split("\n").map((line, index) => `${"  ".repeat(activity.depth)}${index === 0 ? mark : " "} ${line}`);
}

export function verdictLine(outcome: v1.Outcome, why?: string): string {
  return [WORDS[outcome] ?? "INCONCLUSIVE", why].filter(Boolean).join(": ");
}

export function resultLines({ outcome, result, error, notes, lane }: v1.TestResult): string[] {
  const warnings = (result?.signals ?? []).filter(({ fails }) => !fails).map(({ message }) => `warning: ${message}`);
  const skipped = (result?.skippedChecks ?? []).map(({ text, reason }) => `not checked: ${text}: ${reason}`);
  const reasons = error ? [error.message] : (result?.failures ?? []).map(({ message }) => message);
  const checks = result && !result.partial ? count(result.assertions.length, "check") : undefined;
  const verdict = verdictLine(outcome, [lane, checks].filter(Boolean).join(", "));
  return [...warnings, ...skipped, ...notes.map(noteLine), ...reasons.map((why) => `✗ ${why}`), verdict];
}
