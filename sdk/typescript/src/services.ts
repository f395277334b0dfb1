import type * as v1 from "./generated/index.cowork.v1.js";

/** Every service of `cowork.v1`, as the `.proto` files define it. A request's `caller` is not filled in. */
export interface Services {
  readonly daemon: v1.DaemonClient;
  readonly gates: v1.GatesClient;
  readonly history: v1.HistoryClient;
  readonly jobs: v1.JobsClient;
  readonly models: v1.ModelsClient;
  readonly projects: v1.ProjectsClient;
  readonly reports: v1.ReportsClient;
  readonly review: v1.ReviewClient;
  readonly runs: v1.RunsClient;
  readonly setup: v1.SetupClient;
}
