import type { Answer } from "./answer.js";
import type { Client } from "./client.js";
import { CoworkError, refused, unavailable } from "./error.js";
import type * as v1 from "./generated/index.cowork.v1.js";

export interface WaitOptions {
  /** Gets each gate that is still open, and returns its answer. With `undefined`, the gate is left to someone else. */
  onGate?: ((gate: v1.Gate) => Answer | undefined | Promise<Answer | undefined>) | undefined;
  onEvent?: ((event: v1.JobEvent) => void) | undefined;
}

/** A job's events. Read them yourself, or leave that to `wait`. */
export class JobStream implements AsyncIterable<v1.JobEvent> {
  readonly #events: AsyncIterable<v1.JobEvent>;
  readonly #client: Client;
  readonly #signal: AbortSignal | undefined;

  /** @internal */
  constructor(events: AsyncIterable<v1.JobEvent>, client: Client, signal: AbortSignal | undefined) {
    this.#events = events;
    this.#client = client;
    this.#signal = signal;
  }

  [Symbol.asyncIterator](): AsyncIterator<v1.JobEvent> {
    return this.#events[Symbol.asyncIterator]();
  }

  /**
   * Reads to the end, and returns the job with its tests. A job that was refused as a whole throws. If a callback
   * throws, or an answer does not fit, the stream is left.
   */
  async wait({ onGate, onEvent }: WaitOptions = {}): Promise<v1.Job> {
    const tests: v1.TestResult[] = [];
    const groups: v1.TestGroup[] = [];
    for await (const event of this) {
      onEvent?.(event);
      if (event.finished) return this.#whole(event.finished, tests, groups);
      // A watch has no end of its own, so its tests would pile up.
      if (event.watch?.idle) tests.length = 0;
      if (event.testFinished) tests.push(event.testFinished);
      if (event.groupFinished) groups.push(event.groupFinished);
      if (onGate && event.run?.gateOpened) await this.#ask(onGate, event.run.gateOpened);
    }
    throw unavailable("the job's events ended before the job did", "listJobs() and watchJob() find it again");
  }

  async #ask(onGate: NonNullable<WaitOptions["onGate"]>, gate: v1.Gate): Promise<void> {
    const signal = this.#signal;
    // The event may be old, and another client may answer first.
    const open = await this.#client.listGates({ signal });
    if (!open.some(({ runId, number }) => runId === gate.runId && number === gate.number)) return;
    const answer = await onGate(gate);
    try {
      if (answer !== undefined) await this.#client.answerGate(gate, answer, { signal });
    } catch (error) {
      const isLate = error instanceof CoworkError && ["ALREADY_EXISTS", "FAILED_PRECONDITION"].includes(error.code);
      if (!isLate) throw error;
    }
  }

  async #whole(job: v1.Job, tests: v1.TestResult[], groups: v1.TestGroup[]): Promise<v1.Job> {
    const { passed = 0, failed = 0, inconclusive = 0, notStarted = 0 } = job.tally ?? {};
    const count = passed + failed + inconclusive + notStarted;
    if (job.error && !job.error.cancelled && count === 0) throw refused(job.error);
    if (job.mode === "JOB_MODE_WATCH") return job;
    // A stream that began late has missed some. The daemon keeps them, though without their transcripts.
    const kept = tests.length < count ? await this.#client.getJob(job.jobId, { signal: this.#signal }) : job;
    return { ...job, tests: inOrder([...kept.tests, ...tests]), groups: inOrder([...kept.groups, ...groups]) };
  }
}

/** Of two with one index, the later stays. */
function inOrder<T extends { index: number }>(items: T[]): T[] {
  return [...new Map(items.map((item) => [item.index, item])).values()].sort((a, b) => a.index - b.index);
}
