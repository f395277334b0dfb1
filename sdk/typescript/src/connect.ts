import { resolve } from "node:path";
import { socketPath } from "./address.js";
import { Client } from "./client.js";
import { Connection } from "./connection.js";
import { CoworkError } from "./error.js";
import type * as v1 from "./generated/index.cowork.v1.js";
import { installedAt, startDaemon } from "./launcher.js";

export interface ConnectOptions {
  /** A daemon's socket. With it, no program is run and no daemon is started. */
  socket?: string | undefined;
  /** What starts the daemon. The default is COWORK_HARNESS_CLI in `env`, or else `cowork` on its PATH. */
  program?: string | undefined;
  /** With `false`, no program is run: only a daemon that is running will do. */
  start?: boolean | undefined;
  /** The project's folder, where relative paths start. The default is the process's. */
  cwd?: string | undefined;
  /** All the variables that `program` and the runs get. HOME and PATH are needed. The default is the process's. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Whether the daemon adds the variables of `.env`, as the CLI does by default. A path names one more file. */
  dotenv?: boolean | string | undefined;
  /** Gives up connecting. It has no effect on the client afterwards. */
  signal?: AbortSignal | undefined;
}

/** Finds the daemon, or starts it, and returns once it has answered. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { signal, dotenv = true } = options;
  const caller: v1.Caller = {
    cwd: resolve(options.cwd ?? "."),
    env: definedVariables(options.env ?? process.env),
    readDotenv: dotenv !== false,
    dotenv: typeof dotenv === "string" ? dotenv : undefined,
  };
  if (options.socket !== undefined) return (await greet(options.socket, caller, signal)).client;

  const program = options.program ?? (caller.env.COWORK_HARNESS_CLI || "cowork");
  const start = async () => (await greet(await startDaemon(program, caller, signal), caller, signal)).client;
  const socket = await socketPath(caller);
  if (options.start === false) return (await greet(socket, caller, signal)).client;
  const running = await greet(socket, caller, signal).catch(ifUnavailable);
  if (running === undefined) return start();
  // Only a program that was installed after the daemon started can be a newer build.
  if ((await installedAt(program, caller)) <= running.startedAt) return running.client;
  running.client.close();
  // A daemon that is too busy to be replaced will do.
  return (await start().catch(ifUnavailable)) ?? (await greet(socket, caller, signal)).client;
}

async function greet(socket: string, caller: v1.Caller, signal?: AbortSignal) {
  const client = new Client(new Connection(resolve(caller.cwd, socket)), caller);
  try {
    const { uptimeMs } = await client.status({ signal });
    return { client, startedAt: Date.now() - uptimeMs };
  } catch (error) {
    client.close();
    throw error;
  }
}

function ifUnavailable(error: unknown): undefined {
  if (error instanceof CoworkError && error.code === "UNAVAILABLE") return undefined;
  throw error;
}

function definedVariables(env: Readonly<Record<string, string | undefined>>): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined));
}
