// A stand-in for the Messages API on loopback, which says "Hello." to everything.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const usage = { input_tokens: 100, output_tokens: 10 };
const message = { id: "msg_1", type: "message", role: "assistant", model: "claude-sonnet-4-6", content: [], usage };
const EVENTS = [
  { type: "message_start", message },
  { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
  { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Hello." } },
  { type: "content_block_stop", index: 0 },
  { type: "message_delta", delta: { stop_reason: "end_turn" }, usage },
  { type: "message_stop" },
];

export class Model {
  calls = 0;
  readonly #server = createServer((request, response) => {
    this.calls += 1;
    request.resume().on("end", () => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.end(EVENTS.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
    });
  });

  /** Returns the variables that point live runs at it. */
  async start(): Promise<Record<string, string>> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return {
      ANTHROPIC_BASE_URL: `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`,
      ANTHROPIC_API_KEY: "sk-ant-api03-test-only",
      COWORK_HARNESS_MODEL: "claude-sonnet-4-6",
    };
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }
}
