// Read-only documents for texts that are in no file.

import * as vscode from "vscode";

const SCHEME = "cowork-text";

export class Texts {
  readonly #texts = new Map<string, string>();
  #serial = 0;
  readonly #subscriptions = [
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      provideTextDocumentContent: (uri) => this.#texts.get(uri.toString()),
    }),
  ];

  /** Menus can tell texts apart by `kind`, which starts the path. */
  add(kind: string, name: string, text: string): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${kind}/${name}`, query: String(++this.#serial) });
    this.#texts.set(uri.toString(), text);
    return uri;
  }

  dispose(): void {
    for (const it of this.#subscriptions) it.dispose();
  }
}
