import type * as vscode from "vscode";

/** It aborts when any of the tokens is cancelled. */
export function signalOf(...tokens: vscode.CancellationToken[]): AbortSignal {
  const controller = new AbortController();
  for (const token of tokens) {
    if (token.isCancellationRequested) controller.abort();
    token.onCancellationRequested(() => {
      controller.abort();
    });
  }
  return controller.signal;
}
