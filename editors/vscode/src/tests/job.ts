// Follows one job, and hands each event to the test that it is about.

import type { JobRequest, v1 } from "cowork-sdk";
import { isUnavailable } from "../daemon";
import { explain } from "../messages";
import type { Project } from "../project";
import { noteLine, runLines } from "./output";
import type { Round } from "./round";
import type { Test } from "./tree";

export interface Following {
  project: Project;
  request: JobRequest;
  signal: AbortSignal;
  /** The tests that the job may run. */
  tests: () => Test[];
  /** Where the events of a test that starts go. */
  round: (starting: Test) => Round;
  /** For what is said of the job as a whole. */
  print: (line: string) => void;
  onEvent?: (event: v1.JobEvent) => void;
}

export function whyLost(error: unknown): string {
  return isUnavailable(error) ? `The daemon stopped, or could not be started.\n${explain(error)}` : explain(error);
}

/** Leaving the job's stream, as an abort does, cancels the job. */
export function follow({ project, request, signal, tests, round, print, onEvent }: Following): Promise<v1.Job> {
  const find = ({ file, name }: { file: string; name: string }): Test | undefined => {
    const path = project.absolute(file);
    return tests().find(({ target, evalCase }) => target === path && (!evalCase || evalCase.title === name));
  };
  const running = new Map<string, { test: Test; own: Round }>();
  return project.daemon.use(async (client) => {
    for await (const event of client.runJob({ ...request, confirmSpending: true }, { signal })) {
      const { note, testStarted, run, testFinished, finished } = event;
      if (note) print(noteLine(note));
      const started = testStarted && find(testStarted);
      if (started) {
        const own = round(started);
        running.set(testStarted.runId, { test: started, own });
        own.start(started);
      }
      const from = running.get(run?.runId ?? testFinished?.runId ?? "");
      if (run) from?.own.print(runLines(run), from.test);
      if (testFinished) {
        // One that was refused has never started.
        const test = from?.test ?? find(testFinished);
        if (test) (from?.own ?? round(test)).add(test, testFinished);
        running.delete(testFinished.runId ?? "");
      }
      onEvent?.(event);
      if (finished) return finished;
    }
    throw new Error("The job's events ended before the job did. Run the test again.");
  });
}
