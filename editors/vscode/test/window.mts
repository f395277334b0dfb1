// What a user does in a window of VS Code.

import { basename, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { errors, type Locator, type Page } from "playwright-core";

/** It only turns a hang into a failure. */
const PATIENCE_MS = 120_000;
const RETRY_MS = 10_000;

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; !(await holds());) {
    if (Date.now() > deadline) throw new Error(`it never came true that ${what}`);
    await setTimeout(100);
  }
}

export class Window {
  readonly picker: Locator;
  readonly dialog: Locator;
  readonly statusBar: Locator;
  readonly editor: Locator;

  constructor(readonly page: Page) {
    page.setDefaultTimeout(PATIENCE_MS);
    this.picker = page.locator(".quick-input-widget");
    this.dialog = page.locator(".monaco-dialog-box");
    this.statusBar = page.locator('.statusbar-item[id$=".cowork"]');
    this.editor = page.locator(".editor-group-container.active .editor-instance");
  }

  /** Waits for a text, which may be part of a longer one. */
  async sees(text: string | RegExp, within: Locator = this.page.locator("body")): Promise<void> {
    await within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  option(text: string | RegExp): Locator {
    return this.picker
      .locator(".monaco-list-row")
      .filter({ has: this.page.locator(".label-name").getByText(text, { exact: true }) })
      .first();
  }

  /** The list closes when something takes the focus, and it misses what comes into being later, so it is opened again. */
  async #quickly(typed: string, entry: string): Promise<void> {
    await until(`${entry} is offered`, async () => {
      await this.page.keyboard.press("F1");
      try {
        await this.picker.locator("input[type=text]").fill(typed, { timeout: RETRY_MS });
        await this.option(entry).waitFor({ timeout: RETRY_MS });
      } catch (error) {
        if (!(error instanceof errors.TimeoutError)) throw error;
        await this.page.keyboard.press("Escape");
        return false;
      }
      return this.option(entry).evaluateAll((rows: HTMLElement[]) => {
        rows[0]?.click();
        return rows.length > 0;
      });
    });
  }

  command(title: string): Promise<void> {
    return this.#quickly(`>${title}`, title);
  }

  async open(path: string): Promise<void> {
    const name = basename(path);
    await this.#quickly(path, name);
    await this.editor.locator(`.monaco-editor.focused[data-uri$="/${name}"]`).waitFor();
  }

  /** Puts the text at the end of the open file, and saves nothing. */
  async append(text: string): Promise<void> {
    await this.page.keyboard.press("Control+End");
    await this.page.keyboard.insertText(text);
  }

  notification(text: string | RegExp): Locator {
    return this.page.locator(".notifications-toasts .notification-list-item").filter({ hasText: text });
  }

  async press(button: string, within: Locator): Promise<void> {
    await within.getByRole("button", { name: button, exact: true }).click();
  }

  /** The page in the tab that is in front. */
  webview(): Locator {
    return this.page.frameLocator("iframe.webview.ready").frameLocator("#active-frame").locator("body");
  }

  problem(text: string | RegExp): Locator {
    return this.page.locator(".markers-panel .monaco-list-row").filter({ hasText: text });
  }

  /** A row of the Test Explorer, in that state if one is given. */
  test(name: string, state = ""): Locator {
    return this.page.locator(`.test-explorer .monaco-list-row[aria-label^="${name} "][aria-label*="(${state}"]`);
  }

  /** Opens every folder of the Test Explorer, until the row is there. */
  async reveal(row: Locator): Promise<void> {
    await until(`${String(row)} is listed`, async () => {
      const closed = this.page.locator('.test-explorer .monaco-list-row[aria-expanded="false"] .monaco-tl-twistie');
      await closed.evaluateAll((all: HTMLElement[]) => all[0]?.click());
      return (await row.count()) > 0;
    });
  }

  /** Presses one of the buttons of a test's row. */
  async act(row: Locator, button = "Run Test"): Promise<void> {
    await this.reveal(row);
    // The buttons show only under the pointer, and a row may move when the list changes.
    await row.locator(`.action-label[aria-label^="${button}"]`).dispatchEvent("click");
  }

  async menu(row: Locator, entry: string): Promise<void> {
    await row.click({ button: "right" });
    const item = this.page.getByRole("menuitem", { name: entry });
    await item.hover();
    await this.page.keyboard.press("Enter");
  }

  async reset(): Promise<void> {
    await this.page.keyboard.press("Escape");
    await this.command("Notifications: Clear All Notifications");
    await this.command("View: Close All Editors");
  }

  /** For the manual, if COWORK_SCREENSHOTS names a folder. */
  async screenshot(name: string, height: number): Promise<void> {
    const folder = process.env.COWORK_SCREENSHOTS;
    if (!folder) return;
    // Nothing is asserted of a picture, and colours arrive last.
    await this.page.mouse.move(20, 500);
    await setTimeout(1000);
    await this.page.screenshot({ path: join(folder, `${name}.png`), clip: { x: 0, y: 0, width: 1 << 12, height } });
  }
}
