// Finds or starts the daemon through `cowork`, which alone knows the socket's place and the locks around a start.

import { execFile, type ExecFileException } from "node:child_process";
import { existsSync } from "node:fs";
import { CoworkError } from "./error.js";
import type { Caller } from "./generated/cowork/v1/common.js";

/** The part of `--output-format json` that is needed here. */
interface Report {
  running?: unknown;
  socket?: unknown;
  error?: { message?: string; hint?: string | null } | null;
}

export async function findOrStartDaemon(program: string, caller: Caller, signal?: AbortSignal): Promise<string> {
  // `start` would replace an idle daemon of another build, and refuse a busy one.
  const found = await ask(program, "status", caller, signal);
  const report = found.running === true ? found : await ask(program, "start", caller, signal);
  if (typeof report.socket === "string") return report.socket;
  throw unavailable(
    `\`${program} daemon start\` failed: ${report.error?.message ?? "it named no socket"}`,
    report.error?.hint ?? "see `cowork daemon logs`",
  );
}

async function ask(program: string, action: string, caller: Caller, signal?: AbortSignal): Promise<Report> {
  const { error, stdout, stderr } = await execute(program, action, caller, signal);
  signal?.throwIfAborted();
  // A number is an exit code, and `status` exits 1 when there is no daemon.
  if (typeof error?.code === "string") throw notExecuted(program, caller.cwd, error);
  const report = parse(stdout);
  if (report !== undefined) return report;
  throw unavailable(
    `\`${program} daemon ${action}\` printed no JSON report: ${stderr.trim() || "nothing on stderr either"}`,
    "check that the program is `cowork`",
    error,
  );
}

function execute(program: string, action: string, { cwd, env }: Caller, signal?: AbortSignal) {
  return new Promise<{ error: ExecFileException | null; stdout: string; stderr: string }>((resolve) => {
    try {
      execFile(
        program,
        ["daemon", action, "--output-format", "json"],
        { cwd, env, signal },
        (error, stdout, stderr) => {
          resolve({ error, stdout, stderr });
        },
      );
    } catch (error) {
      // Node throws some failures to spawn, such as ENOTDIR, and hands others to the callback.
      resolve({ error: error as ExecFileException, stdout: "", stderr: "" });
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

function unavailable(message: string, hint: string, cause?: Error | null): CoworkError {
  return new CoworkError("UNAVAILABLE", { category: "CATEGORY_RUNTIME", message, hint }, cause ? { cause } : {});
}
