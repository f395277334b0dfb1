// One folder's way to the daemon, across the daemon's restarts.

import { type Client, connect, CoworkError } from "cowork-sdk";
import { log } from "./messages";

const LOOK_EVERY_MS = 1000;

export class NotInstalled extends Error {
  constructor(program: string) {
    super(
      `The program \`${program}\` was not found. Install cowork on your PATH, or name it in the setting cowork.path.`,
    );
  }
}

export function isUnavailable(error: unknown): boolean {
  return error instanceof CoworkError && error.code === "UNAVAILABLE";
}

/** A daemon that lacks them would also ignore `confirm_spending`, and spend without asking. */
async function requireEditorCalls(client: Client): Promise<void> {
  try {
    await client.describe({ path: "", text: "", line: 1, column: 1 });
  } catch (error) {
    client.close();
    const isOld = error instanceof CoworkError && error.code === "UNIMPLEMENTED";
    throw isOld ? new Error("cowork is older than this extension. Upgrade it, and run `cowork daemon start`.") : error;
  }
}

export interface DaemonOptions {
  cwd: string;
  /** Empty for the SDK's default. */
  program: () => string;
  /** Follows each daemon that is reached, and returns when that daemon has gone. */
  follow: (client: Client) => Promise<void>;
}

export class Daemon {
  readonly #options: DaemonOptions;
  /** How many calls each client has under way. One that was replaced stays open for them, since its daemon finishes its jobs. */
  readonly #calls = new Map<Client, number>();
  readonly #timer: NodeJS.Timeout;
  #current: Client | undefined;
  #connecting: Promise<unknown> = Promise.resolve();
  #isDisposed = false;

  constructor(options: DaemonOptions) {
    this.#options = options;
    // This starts none, so that `cowork daemon stop` stays in effect until there is work.
    this.#timer = setInterval(() => {
      if (!this.#current) this.#reach(false).catch(() => undefined);
    }, LOOK_EVERY_MS);
  }

  /** Starts the daemon if need be. The work is never repeated, since it may spend. */
  async use<T>(work: (client: Client) => Promise<T>): Promise<T> {
    return this.#hold(await this.#reach(true), work);
  }

  dispose(): void {
    this.#isDisposed = true;
    clearInterval(this.#timer);
    for (const client of this.#calls.keys()) client.close();
  }

  /** One at a time, so that callers share a client. */
  #reach(start: boolean): Promise<Client> {
    const reached = this.#connecting.then(async () => (await this.#ifAlive()) ?? this.#connect(start));
    this.#connecting = reached.catch(() => undefined);
    return reached;
  }

  /** A daemon that is handing over keeps its streams open, and takes no new work. */
  async #ifAlive(): Promise<Client | undefined> {
    try {
      if (this.#current) await this.#hold(this.#current, (client) => client.status());
    } catch (error) {
      if (!isUnavailable(error)) throw error;
      this.#current = undefined;
    }
    return this.#current;
  }

  async #connect(start: boolean): Promise<Client> {
    const { cwd, program, follow } = this.#options;
    const client = await connect({ cwd, program: program() || undefined, start }).catch((error: unknown) => {
      const cause = (error as { cause?: NodeJS.ErrnoException }).cause;
      throw cause?.code === "ENOENT" ? new NotInstalled(cause.path ?? "cowork") : error;
    });
    if (this.#isDisposed) client.close();
    await requireEditorCalls(client);
    log.info(`reached the daemon, for ${cwd}`);
    this.#current = client;
    void this.#hold(client, async () => {
      await follow(client);
      if (this.#current === client) this.#current = undefined;
    });
    return client;
  }

  async #hold<T>(client: Client, work: (client: Client) => Promise<T>): Promise<T> {
    this.#calls.set(client, (this.#calls.get(client) ?? 0) + 1);
    try {
      return await work(client);
    } finally {
      const left = (this.#calls.get(client) ?? 1) - 1;
      this.#calls.set(client, left);
      if (left === 0 && client !== this.#current) {
        this.#calls.delete(client);
        client.close();
      }
    }
  }
}
