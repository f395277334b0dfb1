// Puts one gate to the user, as pick lists.

import type { QuestionAnswer, v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { label, notice, oneLine } from "../plain";

export type Reply = Partial<Pick<v1.AnswerGateRequest, "choose" | "elicitation">> & {
  answers?: { items: QuestionAnswer[] };
};

export interface Asking {
  gate: v1.Gate;
  /** It is cancelled when the gate closes. */
  token: vscode.CancellationToken;
  showWhole: () => void;
}

/** With no `value`, it stands for text of the user's own. */
type Option = vscode.QuickPickItem & { value?: string };

const OTHER: Option = { label: "$(edit) Other…", alwaysShow: true };

export function subjectOf({ questions, permission, dialog, elicitation }: v1.Gate): string {
  if (permission) return `May the agent use ${permission.tool}?`;
  if (elicitation) return `${elicitation.server} asks: ${elicitation.prompt}`;
  return questions?.questions.map(({ question }) => question).join(" ") ?? `A dialog: ${dialog?.kind ?? "unknown"}`;
}

function pick({ gate, token, showWhole }: Asking, question: string, options: Option[], isMany = false) {
  const list = Object.assign(vscode.window.createQuickPick<Option>(), {
    title: `${oneLine(gate.scenario)} is waiting for an answer`,
    placeholder: oneLine(question),
    items: options,
    canSelectMany: isMany,
    ignoreFocusOut: true,
    buttons: [{ iconPath: new vscode.ThemeIcon("go-to-file"), tooltip: "Show the Whole Request" }],
  });
  return new Promise<readonly Option[]>((done) => {
    const closed = token.onCancellationRequested(() => {
      list.hide();
    });
    list.onDidTriggerButton(showWhole);
    list.onDidAccept(() => {
      if (list.selectedItems.length === 0) return;
      done(list.selectedItems);
      list.hide();
    });
    list.onDidHide(() => {
      done([]);
      closed.dispose();
      list.dispose();
    });
    list.show();
    // It may open while the user types, and a stray Enter must allow nothing.
    list.activeItems = [];
  });
}

async function askQuestion(asking: Asking, asked: v1.Question): Promise<QuestionAnswer | undefined> {
  const options = asked.options.map(({ label: value, description }) => ({
    label: label(value),
    detail: description === value ? "" : label(description),
    value,
  }));
  const chosen = await pick(asking, asked.question, [...options, OTHER], asked.multiSelect);
  if (chosen.length === 0) return undefined;
  const labels = chosen.flatMap(({ value }) => value ?? []);
  if (labels.length === chosen.length) return { labels };
  const input = { prompt: notice(asked.question), value: labels.map((it) => `${it}, `).join(""), ignoreFocusOut: true };
  const text = await vscode.window.showInputBox(input, asking.token);
  return text ? { text } : undefined;
}

function whyNoObject(text: string): string | undefined {
  try {
    return (JSON.parse(text) as unknown)?.constructor === Object ? undefined : "Give a JSON object.";
  } catch {
    return "This is not JSON yet.";
  }
}

async function askContent({ token }: Asking, { prompt, schemaJson }: v1.Gate_Elicitation): Promise<Reply | undefined> {
  const input = { prompt: notice(`${prompt} Its schema: ${schemaJson}`), value: "{}", ignoreFocusOut: true };
  const contentJson = await vscode.window.showInputBox({ ...input, validateInput: whyNoObject }, token);
  return contentJson ? { elicitation: { action: "ACTION_ACCEPT", contentJson } } : undefined;
}

/** `undefined` if the user puts it off, or the gate closes. */
export async function ask(asking: Asking): Promise<Reply | undefined> {
  const { questions, permission, dialog, elicitation, options } = asking.gate;
  if (questions) {
    const items: QuestionAnswer[] = [];
    for (const question of questions.questions) {
      const answer = await askQuestion(asking, question);
      if (!answer) return undefined;
      items.push(answer);
    }
    return { answers: { items } };
  }
  const subject = `${subjectOf(asking.gate)} ${permission?.inputJson ?? dialog?.payloadJson ?? ""}`;
  const offered = options.map((value) => ({ label: label(value), value }));
  const [{ value } = OTHER] = await pick(asking, subject, offered);
  if (elicitation && value === "Accept") return askContent(asking, elicitation);
  return value === undefined ? undefined : { choose: { labels: [value] } };
}
