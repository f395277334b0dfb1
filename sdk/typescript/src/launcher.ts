// Starts the daemon through `cowork`, which holds the locks around a start and knows its own build.

import { execFile, type ExecFileException } from "node:child_process";
import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { delimiter, resolve } from "node:path";
import { type CoworkError, unavailable } from "./error.js";
import type { Caller } from "./generated/cowork/v1/common.js";

/** The part of `--output-format json` that is needed here. */
interface Report {
  socket?: unknown;
  error?: { message?: string; hint?: string | null } | null;
}

/** When the program was installed, in ms since 1970. It is 0 if there is no such program. */
export async function installedAt(program: string, { cwd, env }: Caller): Promise<number> {
  for (const folder of program.includes("/") ? [""] : (env.PATH?.split(delimiter) ?? [])) {
    const found = await stat(resolve(cwd, folder, program)).catch(() => undefined);
    if (found?.isFile()) return found.ctimeMs;
  }
  return 0;
}

/** Returns its socket. An idle daemon of another build is replaced. */
export async function startDaemon(program: string, caller: Caller, signal?: AbortSignal): Promise<string> {
  const report = await askToStart(program, caller, signal);
  if (typeof report.socket === "string") return report.socket;
  throw unavailable(
    `\`${program} daemon start\` failed: ${report.error?.message ?? "it named no socket"}`,
    report.error?.hint ?? "see `cowork daemon logs`",
  );
}

async function askToStart(program: string, caller: Caller, signal?: AbortSignal): Promise<Report> {
  const { error, stdout, stderr } = await execute(program, caller, signal);
  signal?.throwIfAborted();
  // A number is an exit code, and the report says what went wrong.
  if (typeof error?.code === "string") throw notExecuted(program, caller.cwd, error);
  const report = parse(stdout);
  if (report !== undefined) return report;
  throw unavailable(
    `\`${program} daemon start\` printed no JSON report: ${stderr.trim() || "nothing on stderr either"}`,
    "check that the program is `cowork`",
    error,
  );
}

function execute(program: string, { cwd, env }: Caller, signal?: AbortSignal) {
  return new Promise<{ error: ExecFileException | null; stdout: string; stderr: string }>((done) => {
    try {
      execFile(
        program,
        ["daemon", "start", "--output-format", "json"],
        { cwd, env, signal },
        (error, stdout, stderr) => {
          done({ error, stdout, stderr });
        },
      );
    } catch (error) {
      // Node throws some failures to spawn, such as ENOTDIR, and hands others to the callback.
      done({ error: error as ExecFileException, stdout: "", stderr: "" });
    }
  });
}

function parse(stdout: string): Report | undefined {
  try {
    const value: unknown = JSON.parse(stdout);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

function notExecuted(program: string, cwd: string, error: ExecFileException): CoworkError {
  // Node gives the same code for a missing folder as for a missing program.
  if (!existsSync(`${cwd}/.`)) {
    return unavailable(`cannot run \`${program}\` in ${cwd}: no such folder`, "give a `cwd` that exists", error);
  }
  return unavailable(
    `cannot run \`${program}\`: ${error.code === "ENOENT" ? "no such program" : error.message}`,
    "install `cowork` on PATH, or name it with the `program` option or COWORK_HARNESS_CLI",
    error,
  );
}
