import { resolve } from "node:path";
import { Client } from "./client.js";
import { Connection } from "./connection.js";
import { findOrStartDaemon } from "./launcher.js";

export interface ConnectOptions {
  /** A daemon's socket. With it, no program is run and no daemon is started. */
  socket?: string | undefined;
  /** The default is COWORK_HARNESS_CLI in `env`, or else `cowork` on its PATH. */
  program?: string | undefined;
  /** The project's folder, where relative paths start. The default is the process's. */
  cwd?: string | undefined;
  /** All the variables that `program` and the runs get. HOME and PATH are needed. The default is the process's. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Gives up connecting. It has no effect on the client afterwards. */
  signal?: AbortSignal | undefined;
}

/** Finds the daemon, or starts it, and returns once it has answered. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { signal } = options;
  const caller = { cwd: resolve(options.cwd ?? "."), env: definedVariables(options.env ?? process.env) };
  const program = options.program ?? (caller.env.COWORK_HARNESS_CLI || "cowork");
  const socket = options.socket ?? (await findOrStartDaemon(program, caller, signal));
  const client = new Client(new Connection(resolve(caller.cwd, socket)), caller);
  try {
    await client.status({ signal });
  } catch (error) {
    client.close();
    throw error;
  }
  return client;
}

function definedVariables(env: Readonly<Record<string, string | undefined>>): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined));
}
