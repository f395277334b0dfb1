// Completion and hover text in scenarios.

import type { Client, CursorRequest, v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { placeOf, positionIn } from "../positions";
import type { Projects } from "../projects";
import { textToSend } from "./lint";

const YAML: vscode.DocumentSelector = { scheme: "file", pattern: "**/*.{yaml,yml}" };

function rangeOf(document: vscode.TextDocument, at: vscode.Position, span: v1.Span): vscode.Range {
  const position = (column: number): vscode.Position => positionIn(document, { line: at.line + 1, column });
  return new vscode.Range(position(span.column), position(span.endColumn));
}

function completion(item: v1.CompletionsResponse_Item, range: vscode.Range): vscode.CompletionItem {
  const kind = item.isKey ? vscode.CompletionItemKind.Property : vscode.CompletionItemKind.EnumMember;
  const documentation = new vscode.MarkdownString(item.documentation);
  return Object.assign(new vscode.CompletionItem(item.label, kind), { insertText: item.text, documentation, range });
}

export function registerLanguage(projects: Projects): vscode.Disposable[] {
  async function ask<T>(
    document: vscode.TextDocument,
    at: vscode.Position,
    call: (client: Client, cursor: CursorRequest) => Promise<T>,
  ): Promise<T | undefined> {
    const [project, text, place] = [projects.of(document.uri), textToSend(document), placeOf(document, at)];
    if (!project || text === undefined) return undefined;
    return project.quietly("cannot complete", (client) =>
      call(client, { path: project.pathOf(document.uri), text, ...place }),
    );
  }
  return [
    vscode.languages.registerCompletionItemProvider(YAML, {
      async provideCompletionItems(document, at) {
        const { items = [], span } = (await ask(document, at, (client, cursor) => client.complete(cursor))) ?? {};
        return span && items.map((item) => completion(item, rangeOf(document, at, span)));
      },
    }),
    vscode.languages.registerHoverProvider(YAML, {
      async provideHover(document, at) {
        const { documentation, span } = (await ask(document, at, (client, cursor) => client.describe(cursor))) ?? {};
        if (!documentation || !span) return undefined;
        return new vscode.Hover(new vscode.MarkdownString(documentation), rangeOf(document, at, span));
      },
    }),
  ];
}
