// How a rerun differs from its recording: in the diff editor, and accepting it.

import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { command, showError } from "../messages";
import { count, label, notice, oneLine } from "../plain";
import type { Texts } from "../texts";
import { listing } from "./consent";
import { differencesOf, type Explorer } from "./explorer";
import type { Subject, Test } from "./tree";

export function registerDifferences(explorer: Explorer, texts: Texts): vscode.Disposable[] {
  /** The test behind each text in a diff editor. */
  const shown = new Map<string, Test>();

  /** With no subject, those of every test. */
  const testsOf = (subject: Subject | vscode.Uri | undefined): Test[] => {
    const test = subject instanceof vscode.Uri ? shown.get(subject.toString()) : explorer.tree.of(subject);
    return (test ? [test] : explorer.tree.all).filter((it) => differencesOf(it).length > 0);
  };

  const choose = async <T extends vscode.QuickPickItem>(items: T[], placeHolder: string): Promise<T | undefined> => {
    if (items.length === 0) throw new Error("There is no such difference. Run a cassette in the Test Explorer first.");
    return items.length === 1 ? items[0] : vscode.window.showQuickPick(items, { placeHolder });
  };

  const show = async (test: Test, { recorded, current, message, diff, acceptable }: v1.Divergence): Promise<void> => {
    const add = (name: string, text: string): vscode.Uri => {
      const uri = texts.add(acceptable ? "acceptable" : "difference", name, text);
      shown.set(uri.toString(), test);
      return uri;
    };
    if (recorded === undefined || current === undefined) {
      await vscode.window.showTextDocument(add("difference.diff", `${message}\n${diff ?? ""}`));
    } else {
      const title = `${oneLine(test.name)}: recorded ↔ now`;
      await vscode.commands.executeCommand("vscode.diff", add("recorded", recorded), add("now", current), title);
    }
  };

  const open = async (tests: Test[]): Promise<void> => {
    const items = tests.flatMap((test) =>
      differencesOf(test).map((it) => ({ label: label(it.message), description: label(test.name), test, it })),
    );
    const chosen = await choose(items, "Which difference?");
    if (chosen) await show(chosen.test, chosen.it);
  };

  const accept = async (tests: Test[]): Promise<void> => {
    const items = tests
      .filter((test) => differencesOf(test).some(({ acceptable }) => acceptable))
      .map((test) => ({ label: label(test.name), description: label(test.project.shown(test.target)), test }));
    const { test } = (await choose(items, "Which cassette?")) ?? {};
    if (!test) return;
    const [file, all] = [test.project.shown(test.target), differencesOf(test).map(({ message }) => message)];
    const question = `Accept ${count(all.length, "difference")}?`;
    const detail = `${oneLine(file)} is rerun, and stores all that differs then.\n\n${listing(all)}`;
    if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Accept"))) return;
    await explorer.accept(test);
    if (test.last?.results[0]?.outcome === "OUTCOME_PASSED") {
      void vscode.window.showInformationMessage(notice(`${file} holds today's results.`));
    } else {
      void vscode.window.showWarningMessage(notice(`${file} is left as it is, since its rerun has not passed.`));
    }
  };

  const offer = async (ran: Test[]): Promise<void> => {
    const tests = ran.filter((test) => differencesOf(test).length > 0);
    const text = `The rerun found ${count(tests.flatMap(differencesOf).length, "difference")} from the recording.`;
    if (tests.length > 0 && (await vscode.window.showWarningMessage(text, "Open Difference"))) await open(tests);
  };

  return [
    explorer.onDidRun((tests) => void offer(tests).catch(showError)),
    command("cowork.openDifference", (subject?: Subject) => open(testsOf(subject))),
    command("cowork.acceptDifferences", (subject?: Subject | vscode.Uri) => accept(testsOf(subject))),
  ];
}
