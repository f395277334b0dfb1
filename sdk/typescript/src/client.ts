import { resolve } from "node:path";
import { type Answer, answerFields } from "./answer.js";
import type { Connection } from "./connection.js";
import type * as v1 from "./generated/index.cowork.v1.js";
import { JobStream } from "./job-stream.js";
import type {
  AddRulesRequest,
  AnswerOptions,
  CallOptions,
  CursorRequest,
  DiffRequest,
  JobRequest,
  LintRequest,
  PastRunsRequest,
  ReplayRequest,
  ReportRequest,
  RunRequest,
  Scope,
  StatsRequest,
  TraceRequest,
  VerifyCassettesRequest,
  VerifyRunRequest,
  WatchOptions,
} from "./requests.js";
import type { Services } from "./services.js";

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
    return { ...this.#caller, env: { ...this.#caller.env } };
  }

  /** The scenarios and cassettes in these files and folders, or else in the client's `cwd`. */
  discover(targets: string[] = [], { signal }: CallOptions = {}): Promise<v1.DiscoverResponse> {
    return this.raw.projects.discover({ targets, caller: this.#caller }, { signal });
  }

  /** All the tests of the client's `cwd`, eval cases too, and no other program's YAML. */
  discoverProject({ signal }: CallOptions = {}): Promise<v1.DiscoverResponse> {
    return this.raw.projects.discover({ wholeProject: true, caller: this.#caller }, { signal });
  }

  /** Lints scenarios or, with `LINTER_SKILL`, skills and plugins. `unsaved` text stands in for its file. */
  async lint(request: LintRequest, { signal }: CallOptions = {}): Promise<v1.Finding[]> {
    return (await this.raw.projects.lint({ ...request, caller: this.#caller }, { signal })).findings;
  }

  /** The keys and values that may stand at a place in a scenario's text, which may be half typed. */
  complete(request: CursorRequest, { signal }: CallOptions = {}): Promise<v1.CompletionsResponse> {
    return this.raw.projects.complete({ ...request, caller: this.#caller }, { signal });
  }

  /** What the key or the value at a place in a scenario's text means. */
  describe(request: CursorRequest, { signal }: CallOptions = {}): Promise<v1.DescribeResponse> {
    return this.raw.projects.describe({ ...request, caller: this.#caller }, { signal });
  }

  /** The insertion that adds the `rulesJson` of `answerGate` to a scenario's text. No file is written. */
  addRules(request: AddRulesRequest, { signal }: CallOptions = {}): Promise<v1.AddRulesResponse> {
    return this.raw.projects.addRules({ ...request, caller: this.#caller }, { signal });
  }

  /** Runs a job. The last event has `finished`. Leaving before it cancels the job, unless it is `detached`. */
  runJob(request: JobRequest, { signal }: CallOptions = {}): JobStream {
    return new JobStream(this.raw.jobs.runJob({ ...request, caller: this.#caller }, { signal }), this, signal);
  }

  /** Starts a job that outlives this client, and returns once it is planned. */
  startJob(request: JobRequest, { signal }: CallOptions = {}): Promise<v1.Job> {
    return this.raw.jobs.startJob({ ...request, caller: this.#caller }, { signal });
  }

  /** A job's events, from the oldest that is kept. Leaving has no effect on the job. */
  watchJob(jobId: string, { after, signal }: WatchOptions = {}): JobStream {
    return new JobStream(this.raw.jobs.watchJob({ jobId, after }, { signal }), this, signal);
  }

  /** With the tests that have ended. */
  getJob(jobId: string, { signal }: CallOptions = {}): Promise<v1.Job> {
    return this.raw.jobs.getJob({ jobId }, { signal });
  }

  /** Newest first, without their tests. */
  async listJobs(
    options: Pick<Scope, "project"> & CallOptions & { includeEnded?: boolean | undefined } = {},
  ): Promise<v1.Job[]> {
    const { project, includeEnded, signal } = options;
    return (await this.raw.jobs.listJobs({ project: this.#folder(project), includeEnded }, { signal })).jobs;
  }

  /** Stops its runs, and starts no more. */
  async cancelJob(jobId: string, { signal }: CallOptions = {}): Promise<void> {
    await this.raw.jobs.cancelJob({ jobId }, { signal });
  }

  /** Runs a scenario. The last event has `finished`. Leaving before it cancels the run, unless it is `detached`. */
  run(request: RunRequest, { signal }: CallOptions = {}): AsyncIterable<v1.RunEvent> {
    return this.raw.runs.run({ ...request, caller: this.#caller }, { signal });
  }

  /** Starts a run that outlives this client, and returns once it has started or is queued. */
  startRun(request: RunRequest, { signal }: CallOptions = {}): Promise<v1.RunStatus> {
    return this.raw.runs.startRun({ ...request, caller: this.#caller }, { signal });
  }

  /** Any run whose folder is kept, even one from before the daemon started. */
  getRun(runId: string, { signal }: CallOptions = {}): Promise<v1.GetRunResponse> {
    return this.raw.runs.getRun({ runId, caller: this.#caller }, { signal });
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

  /** Those that are open, oldest first. */
  async listGates(options: Scope & CallOptions = {}): Promise<v1.Gate[]> {
    return (await this.raw.gates.listGates({ scope: this.#scope(options) }, { signal: options.signal })).gates;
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

  /** What a run or a cassette did. With no evidence for the `view`, the response has `unavailable`. */
  trace(request: TraceRequest, { signal }: CallOptions = {}): Promise<v1.TraceResponse> {
    return this.raw.review.trace({ ...request, caller: this.#caller }, { signal });
  }

  /** The files that a run, given by id or folder, or a cassette left. */
  inspect(target: string, { signal }: CallOptions = {}): Promise<v1.InspectResponse> {
    return this.raw.review.inspect({ target, caller: this.#caller }, { signal });
  }

  /** One of the files that `inspect` lists. */
  async readFile(target: string, path: string, { signal }: CallOptions = {}): Promise<Uint8Array> {
    return (await this.raw.review.readFile({ target, path, caller: this.#caller }, { signal })).content;
  }

  /** Compares two runs or cassettes, or two baselines. */
  diff(request: DiffRequest, { signal }: CallOptions = {}): Promise<v1.DiffResponse> {
    return this.raw.review.diff({ ...request, caller: this.#caller }, { signal });
  }

  /** Checks that a cassette, or those in a folder, hold nothing private and are not stale. */
  verifyCassettes(request: VerifyCassettesRequest, { signal }: CallOptions = {}): Promise<v1.VerifyCassettesResponse> {
    return this.raw.review.verifyCassettes({ ...request, caller: this.#caller }, { signal });
  }

  /** Judges a kept run or a cassette by a scenario as that is now. */
  verifyRun(request: VerifyRunRequest, { signal }: CallOptions = {}): Promise<v1.VerifyRunResponse> {
    return this.raw.review.verifyRun({ ...request, caller: this.#caller }, { signal });
  }

  /** A report of a job that has ended, or of kept runs and cassettes. It is HTML by default. No file is written. */
  report(request: ReportRequest, { signal }: CallOptions = {}): Promise<v1.RenderResponse> {
    return this.raw.reports.render({ ...request, caller: this.#caller }, { signal });
  }

  /** Pass rates, costs and times by scenario: by default, for this project. */
  stats(request: StatsRequest = {}, { signal }: CallOptions = {}): Promise<v1.GetStatsResponse> {
    const project = this.#folder(request.project);
    return this.raw.history.getStats({ ...request, project, caller: this.#caller }, { signal });
  }

  /** One page of the runs that have ended, newest first: by default, this project's. */
  listPastRuns(request: PastRunsRequest = {}, { signal }: CallOptions = {}): Promise<v1.ListPastRunsResponse> {
    const project = this.#folder(request.project);
    return this.raw.history.listPastRuns({ ...request, project, caller: this.#caller }, { signal });
  }

  /** The runs on every page of `listPastRuns`. A page is fetched when it is reached. */
  async *pastRuns(request: PastRunsRequest = {}, options: CallOptions = {}): AsyncIterable<v1.PastRun> {
    let { pageToken } = request;
    do {
      const page = await this.listPastRuns({ ...request, pageToken }, options);
      yield* page.runs;
      pageToken = page.nextPageToken;
    } while (pageToken !== "");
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
    return { runId, project: this.#folder(project) };
  }

  #folder(project: string | undefined): string | undefined {
    return project === undefined ? undefined : resolve(this.#caller.cwd, project);
  }
}
