// The daemon counts from 1, in code points. VS Code counts from 0, in UTF-16 units.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";

type Place = Pick<v1.Location, "line" | "column">;

export function positionIn(document: vscode.TextDocument, { line, column }: Place): vscode.Position {
  const { lineNumber, text } = document.lineAt(Math.min(Math.max(line, 1), document.lineCount) - 1);
  return new vscode.Position(
    lineNumber,
    Array.from(text)
      .slice(0, Math.max(column - 1, 0))
      .join("").length,
  );
}

export function placeOf(document: vscode.TextDocument, { line, character }: vscode.Position): Place {
  return { line: line + 1, column: Array.from(document.lineAt(line).text.slice(0, character)).length + 1 };
}

/** From the place to the end of its line. Without the document, that is the whole line. */
export function restOfLine(place: Place | undefined, document?: vscode.TextDocument): vscode.Range {
  const { line = 0, column = 0 } = place ?? {};
  const index = Math.max(line - 1, 0);
  if (!document) return new vscode.Range(index, 0, index, 1 << 16);
  const start = positionIn(document, { line, column });
  const { range, firstNonWhitespaceCharacterIndex } = document.lineAt(start);
  return range.with(column > 0 ? start : start.with({ character: firstNonWhitespaceCharacterIndex }));
}
