// The one window that all the tests share, since VS Code takes long to start.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { Model } from "./model.mjs";
import { Server } from "./server.mjs";
import { Window } from "./window.mjs";
import { REPOSITORY, requiredPath, Workspace } from "./workspace.mjs";

const FAILURES = join(REPOSITORY, "target/vscode-failures");

export const workspace = new Workspace();
export const model = new Model();
const server = new Server();
const browser = await chromium.launch({ executablePath: requiredPath("CHROMIUM") });
export const window = new Window(await browser.newPage({ viewport: { width: 1100, height: 720 } }));

before(async () => {
  Object.assign(workspace.env, await model.start());
  await window.page.goto(await server.start(workspace));
});

after(async () => {
  await browser.close();
  await server.stop();
  await workspace.cowork(".", "daemon", "stop", "--force");
  model.stop();
  workspace.remove(".");
});

let hasFailed = false;

/** They run in order, and each starts where the last has ended. One that fails leaves a picture of the window. */
export function step(name: string, work: () => Promise<void>): void {
  test(name, async () => {
    if (hasFailed) throw new Error("not run, since an earlier step has failed");
    try {
      await work();
      await window.reset();
    } catch (error) {
      hasFailed = true;
      mkdirSync(FAILURES, { recursive: true });
      await window.page.screenshot({ path: join(FAILURES, "window.png") });
      throw error;
    }
  });
}
