// What the client's methods take. A request is the message of `cowork.v1`, less its `caller`.

import type * as v1 from "./generated/index.cowork.v1.js";

type RequestOf<Call extends (request: never) => unknown> = Omit<Parameters<Call>[0], "caller">;

export type RunRequest = RequestOf<v1.RunsClient["run"]> & { scenario: string };
export type ReplayRequest = RequestOf<v1.RunsClient["replay"]> & { cassette: string };
/** It needs `targets`, or else `run.scenarioText`. */
export type JobRequest = RequestOf<v1.JobsClient["runJob"]>;
/** It needs `targets` or `unsaved`. */
export type LintRequest = RequestOf<v1.ProjectsClient["lint"]>;
export type CursorRequest = Omit<v1.CursorRequest, "caller">;
export type AddRulesRequest = Omit<v1.AddRulesRequest, "caller">;
export type TraceRequest = RequestOf<v1.ReviewClient["trace"]> & { target: string };
export type DiffRequest = RequestOf<v1.ReviewClient["diff"]> & { a: string; b: string };
export type VerifyCassettesRequest = RequestOf<v1.ReviewClient["verifyCassettes"]> & { target: string };
export type VerifyRunRequest = RequestOf<v1.ReviewClient["verifyRun"]> & { target: string };
export type ReportRequest = RequestOf<v1.ReportsClient["render"]> & ({ jobId: string } | { targets: string[] });
export type StatsRequest = RequestOf<v1.HistoryClient["getStats"]>;
export type PastRunsRequest = RequestOf<v1.HistoryClient["listPastRuns"]>;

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
