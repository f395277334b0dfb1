// A scratch project with its own HOME, and so its own daemon.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Client, connect, type ConnectOptions } from "cowork-sdk";

export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));

export interface Outcome {
  code: unknown;
  stdout: string;
  stderr: string;
}

export class Project {
  readonly #root = realpathSync(mkdtempSync(join(tmpdir(), "cowork-sdk-")));
  readonly #clients: Client[] = [];
  readonly cwd = join(this.#root, "project");
  /** Nothing is inherited, so no credential can reach the agent. */
  readonly env = {
    HOME: join(this.#root, "home"),
    PATH: "/usr/local/bin:/usr/bin:/bin",
    // It has the toolchain, so that the tests share one download.
    XDG_CACHE_HOME: join(PACKAGE, "../../target/tmp"),
    COWORK_HARNESS_CLI: requiredPath("COWORK_HARNESS_CLI"),
    COWORK_AGENT_BINARY: requiredPath("COWORK_AGENT_BINARY"),
  };

  constructor() {
    mkdirSync(this.cwd);
    mkdirSync(this.env.HOME);
  }

  async connect(options: ConnectOptions = {}): Promise<Client> {
    const client = await connect({ cwd: this.cwd, env: this.env, ...options });
    this.#clients.push(client);
    return client;
  }

  write(name: string, text: string): string {
    writeFileSync(join(this.cwd, name), text);
    return name;
  }

  scenario(name: string, script: unknown[], rest: object = {}): string {
    return this.write(name, JSON.stringify({ fidelity: "container", prompt: "Go.", model_script: script, ...rest }));
  }

  cowork(...args: string[]): Promise<Outcome> {
    return this.execute(this.env.COWORK_HARNESS_CLI, args);
  }

  node(args: string[], input = ""): Promise<Outcome> {
    return this.execute(process.execPath, args, input);
  }

  execute(program: string, args: string[], input = "", env: NodeJS.ProcessEnv = this.env): Promise<Outcome> {
    return new Promise((done) => {
      // The limit only turns a hang into a failure.
      const child = execFile(program, args, { cwd: this.cwd, env, timeout: 120_000 }, (error, stdout, stderr) => {
        done({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr });
      });
      if (input !== "") child.stdin?.write(input);
      child.stdin?.end();
    });
  }

  readonly remove = async (): Promise<void> => {
    for (const client of this.#clients) client.close();
    assertSucceeded(await this.cowork("daemon", "stop", "--force"));
    rmSync(this.#root, { recursive: true, force: true });
  };
}

export function assertSucceeded({ code, stdout, stderr }: Outcome): void {
  assert.equal(code, 0, `exit ${String(code)}\n${stdout}${stderr}`);
}

function requiredPath(variable: string): string {
  const path = process.env[variable];
  assert.ok(path, `${variable} is not set; set it, or run the tests through .ci/typescript.sh`);
  return realpathSync(path);
}
