import { resolve } from "node:path";
import type * as v1 from "./generated/index.cowork.v1.js";

/** One reason why a job or one of its tests has not passed. */
export interface JobFailure {
  /** The scenario's name, or empty for the job as a whole. */
  test: string;
  message: string;
  /** Absolute: the assertion's file, or else the test's, or else the project's folder. */
  file: string;
  /** These count from 1, and are 0 where the whole file is meant. */
  line: number;
  column: number;
}

/** For a job from `wait` or `getJob`. The list is never empty unless the job has passed or had nothing to run. */
export function failures(job: v1.Job): JobFailure[] {
  const ofJob = (message: string) => ({ test: "", message, file: job.project, line: 0, column: 0 });
  const found = job.eval
    ? [...failedCases(job.eval), ...job.eval.reasons.map(ofJob)]
    : job.tests.flatMap((test) => failuresOfTest(test, job.project));
  if (job.error && !job.tests.some((test) => test.endsJob)) found.push(ofJob(withHint(job.error)));
  for (const { severity, rule, message, location } of job.check?.findings ?? []) {
    if (severity !== "SEVERITY_ERROR" || !location) continue;
    found.push({ ...location, test: rule, message, file: resolve(job.project, location.file) });
  }
  if (found.length > 0 || job.outcome === "OUTCOME_PASSED" || job.outcome === "OUTCOME_NOT_RUN") return found;
  return [ofJob(job.critique?.failure ?? "the job has not passed, and lists no test that failed; see its `tally`")];
}

/** An eval's runs are no verdicts, and neither are the cases of a comparison. */
function failedCases({ cases, rows }: v1.Eval): JobFailure[] {
  const failed = rows.length > 0 ? [] : cases.filter(({ outcome }) => outcome !== "OUTCOME_PASSED");
  return failed.map(({ name, why, file }) => ({ test: name, message: why ?? "", file, line: 0, column: 0 }));
}

function failuresOfTest({ name, file, result, error }: v1.TestResult, project: string): JobFailure[] {
  const whole = { test: name, file: result?.scenarioFile ?? resolve(project, file), line: 0, column: 0 };
  // What stopped a run is its one failure: no assertion was evaluated.
  const judged = result === undefined || (result.partial && error) ? [] : result.failures;
  const found = judged.map(({ message, location }) => ({ ...whole, message, ...location }));
  return error ? [...found, { ...whole, message: withHint(error) }] : found;
}

function withHint({ message, hint }: v1.Failure): string {
  return hint ? `${message}\nhint: ${hint}` : message;
}
