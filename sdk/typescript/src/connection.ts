// The channel to one daemon, and what every call on it shares: errors, aborts and closing.

import { Channel, ChannelCredentials, createClientFactory } from "nice-grpc";
import { type CallOptions, ClientError, type ClientMiddlewareCall, type Metadata } from "nice-grpc-common";
import { CoworkError } from "./error.js";
import * as v1 from "./generated/index.cowork.v1.js";
import type { Services } from "./services.js";
import { errorFromStatus } from "./status.js";

const CHANNEL_OPTIONS = {
  "grpc.default_authority": "localhost",
  // A result can be far over the default of 4 MiB.
  "grpc.max_receive_message_length": -1,
  // A shared pool would hand a new client the reconnection delay of one whose daemon has gone.
  "grpc.use_local_subchannel_pool": 1,
  // A call to a frozen daemon fails when a ping gets no answer.
  "grpc.keepalive_time_ms": 5_000,
  "grpc.keepalive_timeout_ms": 20_000,
};

export class Connection {
  readonly services: Services;
  readonly #channel: Channel;
  readonly #calls = new Set<AbortController>();
  #isClosed = false;

  /** `socket` is an absolute path. */
  constructor(readonly socket: string) {
    this.#channel = new Channel(`unix://${socket}`, ChannelCredentials.createInsecure(), CHANNEL_OPTIONS);
    const factory = createClientFactory().use((call, options) => this.#supervise(call, options));
    this.services = {
      daemon: factory.create(v1.DaemonDefinition, this.#channel),
      gates: factory.create(v1.GatesDefinition, this.#channel),
      history: factory.create(v1.HistoryDefinition, this.#channel),
      jobs: factory.create(v1.JobsDefinition, this.#channel),
      models: factory.create(v1.ModelsDefinition, this.#channel),
      projects: factory.create(v1.ProjectsDefinition, this.#channel),
      reports: factory.create(v1.ReportsDefinition, this.#channel),
      review: factory.create(v1.ReviewDefinition, this.#channel),
      runs: factory.create(v1.RunsDefinition, this.#channel),
      setup: factory.create(v1.SetupDefinition, this.#channel),
    };
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    // A closed channel lets its calls go on, and they would keep the process alive.
    for (const call of this.#calls) call.abort(this.#closedError());
    this.#channel.close();
  }

  async *#supervise<Request, Response>(
    call: ClientMiddlewareCall<Request, Response>,
    options: CallOptions,
  ): AsyncGenerator<Response, Response | undefined, undefined> {
    if (this.#isClosed) throw this.#closedError();
    options.signal?.throwIfAborted();

    const controller = new AbortController();
    const abort = () => {
      controller.abort(options.signal?.reason);
    };
    let trailer: Metadata | undefined;
    const supervised: CallOptions = {
      ...options,
      signal: controller.signal,
      onTrailer(received) {
        trailer = received;
        options.onTrailer?.(received);
      },
    };

    options.signal?.addEventListener("abort", abort);
    this.#calls.add(controller);
    try {
      if (!call.responseStream) return yield* call.next(call.request, supervised);
      yield* untilAborted(call.next(call.request, supervised), controller.signal);
      return undefined;
    } catch (error) {
      controller.signal.throwIfAborted();
      throw error instanceof ClientError ? errorFromStatus(error, trailer, this.socket) : error;
    } finally {
      this.#calls.delete(controller);
      options.signal?.removeEventListener("abort", abort);
    }
  }

  #closedError(): CoworkError {
    return new CoworkError("CANCELLED", {
      category: "CATEGORY_USAGE",
      message: `the client of ${this.socket} is closed`,
      hint: "call connect() for a new one",
    });
  }
}

/** Drops what was received before an abort and not yet read. A loop that is left after one ends quietly. */
async function* untilAborted<T>(
  responses: AsyncIterator<T, void>,
  signal: AbortSignal,
): AsyncGenerator<T, void, undefined> {
  try {
    for (let next = await responses.next(); next.done !== true; next = await responses.next()) {
      signal.throwIfAborted();
      yield next.value;
    }
  } finally {
    // An aborted call is cancelled already, and nice-grpc would throw from its `return`.
    if (!signal.aborted) await responses.return?.();
  }
}
