// Real VS Code, as code-server, with the packed extension installed.

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { requiredPath, type Workspace } from "./workspace.mjs";

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Default Light Modern",
  "workbench.reduceMotion": "on",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.tips.enabled": false,
  "chat.disableAIFeatures": true,
  "telemetry.telemetryLevel": "off",
  "git.enabled": false,
  "remote.autoForwardPorts": false,
  "json.schemaDownload.enable": false,
  "extensions.autoCheckUpdates": false,
  "security.workspace.trust.startupPrompt": "never",
  "files.autoSave": "off",
  "editor.minimap.enabled": false,
  "editor.wordBasedSuggestions": "off",
  "editor.stickyScroll.enabled": false,
  "breadcrumbs.enabled": false,
  "diffEditor.useInlineViewWhenSpaceIsLimited": false,
  "testing.automaticallyOpenTestResults": "neverOpen",
  "testing.automaticallyOpenPeekView": "never",
};

export class Server {
  #process: ChildProcess | undefined;

  /** Returns the workspace's address. */
  async start(workspace: Workspace): Promise<string> {
    const prefix = requiredPath("CODE_SERVER");
    const [node, own] = [join(prefix, "bin/node"), (name: string) => workspace.path(`vscode/${name}`)];
    const common = [join(prefix, "share/code-server/out/node/entry.js"), "--config", own("config.yaml")];
    common.push("--user-data-dir", own("data"), "--extensions-dir", own("extensions"));
    // With no gallery it looks nothing up, and as if from a terminal it takes no variable from a login shell.
    const env = { ...workspace.env, EXTENSIONS_GALLERY: "{}", VSCODE_CLI: "1" };
    workspace.write("vscode/data/User/settings.json", JSON.stringify(SETTINGS));
    await promisify(execFile)(node, [...common, "--install-extension", requiredPath("COWORK_VSIX")], { env });

    const flags = ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"];
    const child = spawn(node, [...common, ...flags], { env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    this.#process = child;
    return new Promise((done, fail) => {
      let said = "";
      for (const stream of [child.stdout, child.stderr]) {
        stream.on("data", (chunk: Buffer) => {
          said += chunk.toString();
          const [, address] = /listening on (http:\S+)\s/.exec(said) ?? [];
          if (address) done(`${address}?workspace=${encodeURIComponent(workspace.file)}`);
        });
      }
      child.on("exit", () => {
        fail(new Error(`code-server has ended:\n${said}`));
      });
    });
  }

  async stop(): Promise<void> {
    if (this.#process?.pid === undefined || this.#process.exitCode !== null) return;
    process.kill(-this.#process.pid, "SIGKILL");
    await once(this.#process, "exit");
  }
}
