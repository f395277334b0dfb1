import { resolve } from "node:path";
import { type Answer, answerFields } from "./answer.js";
import type { Connection } from "./connection.js";
import type * as v1 from "./generated/index.cowork.v1.js";
import type { Services } from "./services.js";

/** `cowork.v1.RunRequest`, less its `caller`. Only `scenario` is required. */
export type RunRequest = Omit<Parameters<v1.RunsClient["run"]>[0], "caller"> & { scenario: string };

/** `cowork.v1.ReplayRequest`, less its `caller`. Only `cassette` is required. */
export type ReplayRequest = Omit<Parameters<v1.RunsClient["replay"]>[0], "caller"> & { cassette: string };

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface WatchOptions extends CallOptions {
  /** The `seq` of the last event that was handled, to resume with no gap and no repeat. */
  after?: number | undefined;
}

export interface AnswerOptions extends CallOptions {
  /** A person chose it, so the result says `human` and not `external`. */
  byHuman?: boolean | undefined;
}

/** Which runs a call is about. Empty means those of every project. */
export interface Scope {
  runId?: string | undefined;
  /** A folder, from the client's `cwd`: the runs that were started in it or below it. */
  project?: string | undefined;
}

/** A stream's call is made when it is first read, and ends when its loop is left. */
export class Client {
  readonly raw: Services;
  readonly #connection: Connection;
  // Private, so that logging a client does not print a credential.
  readonly #caller: v1.Caller;

  /** @internal */
  constructor(connection: Connection, caller: v1.Caller) {
    this.raw = connection.services;
    this.#connection = connection;
    this.#caller = caller;
  }

  /** The folder and variables that this client sends, for requests made through `raw`. */
  get caller(): v1.Caller {
    return { cwd: this.#caller.cwd, env: { ...this.#caller.env } };
  }

  /** Runs a scenario. The last event has `finished`. Leaving before it cancels the run, unless it is `detached`. */
  run(request: RunRequest, { signal }: CallOptions = {}): AsyncIterable<v1.RunEvent> {
    return this.raw.runs.run({ ...request, caller: this.#caller }, { signal });
  }

  /** Starts a run that outlives this client, and returns once it has started or is queued. */
  startRun(request: RunRequest, { signal }: CallOptions = {}): Promise<v1.RunStatus> {
    return this.raw.runs.startRun({ ...request, caller: this.#caller }, { signal });
  }

  getRun(runId: string, { signal }: CallOptions = {}): Promise<v1.GetRunResponse> {
    return this.raw.runs.getRun({ runId }, { signal });
  }

  /** Oldest first. */
  async listRuns(options: Scope & CallOptions & { includeEnded?: boolean | undefined } = {}): Promise<v1.RunStatus[]> {
    const { includeEnded, signal } = options;
    return (await this.raw.runs.listRuns({ scope: this.#scope(options), includeEnded }, { signal })).runs;
  }

  /** Stops a run, which is then filed as partial. */
  async cancelRun(runId: string, { signal }: CallOptions = {}): Promise<void> {
    await this.raw.runs.cancelRun({ runId }, { signal });
  }

  /** Gives an `interactive` run the user's next message. With `last`, the run finishes after it. */
  async sendTurn(
    runId: string,
    text: string,
    options: CallOptions & { last?: boolean | undefined } = {},
  ): Promise<void> {
    await this.raw.runs.sendTurn({ runId, text, last: options.last }, { signal: options.signal });
  }

  /** A run's events, from the oldest that is kept. Leaving has no effect on the run. */
  watchRun(runId: string, { after, signal }: WatchOptions = {}): AsyncIterable<v1.RunEvent> {
    return this.raw.runs.watchRun({ runId, after }, { signal });
  }

  /** The latest status of each run under way, then each change. For one run, it ends with that run. */
  watchStatus(options: Scope & WatchOptions = {}): AsyncIterable<v1.RunStatus> {
    return this.raw.runs.watchStatus({ scope: this.#scope(options), after: options.after }, { signal: options.signal });
  }

  /** The gates that are open, then each that opens or closes. For one run, it ends with that run. */
  watchGates(options: Scope & WatchOptions = {}): AsyncIterable<v1.GateEvent> {
    return this.raw.gates.watchGates({ scope: this.#scope(options), after: options.after }, { signal: options.signal });
  }

  /** The first answer that fits wins. One that does not fit throws, and leaves the gate open. */
  answerGate(
    gate: Pick<v1.Gate, "runId" | "number">,
    answer: Answer,
    { byHuman, signal }: AnswerOptions = {},
  ): Promise<v1.AnswerGateResponse> {
    return this.raw.gates.answerGate(
      { ...answerFields(answer), runId: gate.runId, gate: gate.number, byHuman },
      { signal },
    );
  }

  /** Judges a cassette again. Nothing runs. */
  replay(request: ReplayRequest, { signal }: CallOptions = {}): Promise<v1.ReplayResponse> {
    return this.raw.runs.replay({ ...request, caller: this.#caller }, { signal });
  }

  /** The daemon's own status. */
  status({ signal }: CallOptions = {}): Promise<v1.DaemonStatus> {
    return this.raw.daemon.getStatus({}, { signal });
  }

  /** Ends every open call with CANCELLED. The daemon and its detached runs go on. */
  close(): void {
    this.#connection.close();
  }

  #scope({ runId, project }: Scope): v1.Scope {
    return { runId, project: project === undefined ? undefined : resolve(this.#caller.cwd, project) };
  }
}
