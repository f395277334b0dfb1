import assert from "node:assert/strict";
import type { Client, v1 } from "cowork-sdk";

export const WAIT = "ON_UNANSWERED_WAIT";
export const ASK = [{ ask: { question: "Which?", options: ["Red", "Blue"] } }, "Done."];

export async function collect<T>(stream: AsyncIterable<T>): Promise<T[]> {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

/** Leaves the stream at the first item that fits. */
export async function first<T>(stream: AsyncIterable<T>, fits: (item: T) => unknown): Promise<T> {
  for await (const item of stream) if (fits(item)) return item;
  assert.fail("the stream ended before the item came");
}

export async function openGate(client: Client, runId: string): Promise<v1.Gate> {
  const { opened } = await first(client.watchGates({ runId }), (event) => event.opened);
  assert.ok(opened);
  return opened;
}

export async function finishOf(client: Client, runId: string): Promise<v1.RunFinished> {
  const finished = (await collect(client.watchRun(runId))).at(-1)?.finished;
  assert.ok(finished);
  return finished;
}
