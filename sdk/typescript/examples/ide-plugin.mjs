// What an IDE plugin does, with the terminal as its window: start a run, show its status, and put its gates to the user.
// Usage: node ide-plugin.mjs [SCENARIO]

import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { connect, CoworkError } from "cowork-sdk";

/** @import { Client, QuestionAnswer, v1 } from "cowork-sdk" */

const scenario = process.argv[2] ?? fileURLToPath(new URL("release-notes.yaml", import.meta.url));
const input = createInterface({ input: process.stdin });
const lines = input[Symbol.asyncIterator]();

/**
 * The agent writes much of what is shown, so control and direction characters are spelled out and never obeyed.
 * @param {string} text
 */
function show(text) {
  console.log(text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`));
}

/**
 * @param {string} title
 * @param {string[]} options
 */
async function prompt(title, options) {
  show(title);
  for (const [index, option] of options.entries()) show(`  ${index + 1}. ${option}`);
  const line = await lines.next();
  if (line.done === true) throw new Error("the input ended while a gate was open; type an option's number or label");
  return line.value.trim();
}

/** @param {v1.Gate} gate */
async function askUser(gate) {
  if (gate.questions === undefined) {
    const { permission, elicitation, dialog } = gate;
    const title = permission
      ? `Allow ${permission.tool} ${permission.inputJson}?`
      : (elicitation?.prompt ?? dialog?.kind);
    const typed = await prompt(title ?? gate.context, gate.options);
    return { labels: [gate.options[Number(typed) - 1] ?? typed] };
  }
  /** @type {QuestionAnswer[]} */
  const answers = [];
  for (const { question, options, multiSelect } of gate.questions.questions) {
    const labels = options.map((option) => option.label);
    const typed = await prompt(question, labels);
    answers.push(labels.length === 0 ? { text: typed } : { labels: multiSelect ? typed.split(/\s*,\s*/) : [typed] });
  }
  return answers;
}

/**
 * @param {Client} client
 * @param {v1.Gate} gate
 */
async function settle(client, gate) {
  for (;;) {
    try {
      await client.answerGate(gate, await askUser(gate), { byHuman: true });
      return;
    } catch (error) {
      if (!(error instanceof CoworkError)) throw error;
      show(error.message);
      // Only an answer that does not fit leaves the gate open. Another window may have answered first.
      if (error.code !== "INVALID_ARGUMENT") return;
    }
  }
}

/**
 * @param {Client} client
 * @param {string} runId
 */
async function answerGates(client, runId) {
  for await (const { opened } of client.watchGates({ runId })) {
    if (opened) await settle(client, opened);
  }
}

/**
 * @param {Client} client
 * @param {string} runId
 */
async function showStatus(client, runId) {
  /** @type {v1.RunStatus | undefined} */
  let latest;
  for await (const status of client.watchStatus({ runId })) {
    if (status.state !== latest?.state) show(`[${status.state}]`);
    latest = status;
  }
  return latest;
}

/** @param {Client} client */
async function runScenario(client) {
  const { runId } = await client.startRun({ scenario, onUnanswered: "ON_UNANSWERED_WAIT" });
  const ended = showStatus(client, runId);
  try {
    // The status decides when this is over, as the run can end while a prompt is still open.
    const status = await Promise.race([ended, answerGates(client, runId).then(() => ended)]);
    if (status?.failure) show(status.failure.message);
    show(status?.pass ? "passed" : "failed");
    return status?.pass ? 0 : 1;
  } catch (error) {
    // A started run outlives its client, and would wait for an answer that is not coming.
    await client.cancelRun(runId);
    throw error;
  }
}

/** @type {Client | undefined} */
let client;
try {
  client = await connect();
  process.exitCode = await runScenario(client);
} catch (error) {
  show(String(error));
  if (error instanceof CoworkError && error.hint) show(`hint: ${error.hint}`);
  process.exitCode = 2;
} finally {
  client?.close();
  input.close();
}
