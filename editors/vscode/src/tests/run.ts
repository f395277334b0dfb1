// Runs tests once: for each project a job of its scenarios, one of its cassettes and one of its eval cases.

import type { JobRequest, v1 } from "cowork-sdk";
import { withHint } from "../messages";
import type { Project } from "../project";
import { askForEval, askForScenarios } from "./consent";
import { follow, whyLost } from "./job";
import type { Round } from "./round";
import type { Test } from "./tree";

const DECLINED = "it spends, and was not confirmed";

export interface Running {
  round: Round;
  signal: AbortSignal;
  /** The cassettes take their differences. */
  accepts: boolean;
}

interface Batch extends Running {
  project: Project;
  tests: Test[];
}

async function job({ project, tests, round, signal }: Batch, fields: JobRequest) {
  const request = { ...fields, targets: [...new Set(tests.map(({ target }) => target))], concurrency: 0 };
  const needs: { files?: string[]; estimate?: v1.EvalPlanned } = {};
  const onEvent = ({ planned, evalPlanned }: v1.JobEvent): void => {
    if (planned?.unconfirmed.length) needs.files = planned.unconfirmed;
    if (evalPlanned?.needsConsent) needs.estimate = evalPlanned;
  };
  const print = (line: string): void => {
    round.print([line]);
  };
  const ended = await follow({ project, request, signal, tests: () => tests, round: () => round, print, onEvent });
  return { ended, needs };
}

async function scenarios(batch: Batch, confirmed: string[] = []): Promise<v1.Job | undefined> {
  const run = { onUnanswered: batch.project.onUnanswered };
  const { ended, needs } = await job(batch, { mode: "JOB_MODE_RUN", run, keepGoing: true, confirmed });
  if (!needs.files) return ended;
  const paid = new Set(needs.files.map((file) => batch.project.absolute(file)));
  const free = batch.tests.filter(({ target }) => !paid.has(target));
  const choice = await askForScenarios(needs.files, free.length > 0);
  if (choice === "all") return scenarios(batch, [...confirmed, ...needs.files]);
  const left = batch.tests.filter((test) => choice === undefined || !free.includes(test));
  batch.round.leave(left, "skipped", choice ? DECLINED : "cancelled");
  return choice && scenarios({ ...batch, tests: free }, confirmed);
}

async function cassettes(batch: Batch): Promise<v1.Job> {
  return (await job(batch, { mode: "JOB_MODE_RERUN", run: { rerun: { accept: batch.accepts } } })).ended;
}

async function evals(batch: Batch, allowSpending = false): Promise<v1.Job | undefined> {
  const { tests, round } = batch;
  const caseIds = tests.flatMap(({ evalCase }) => evalCase?.id ?? []);
  const { ended, needs } = await job(batch, { mode: "JOB_MODE_EVAL", eval: { caseIds }, allowSpending });
  if (needs.estimate) {
    if (await askForEval(needs.estimate)) return evals(batch, true);
    round.leave(tests, "skipped", DECLINED);
  } else if (ended.eval) {
    const { cases, dir, reasons, costUsd } = ended.eval;
    const byId = new Map(cases.map((it) => [it.id, it]));
    for (const test of tests) {
      const judged = byId.get(test.evalCase?.id ?? "");
      if (judged) round.judgeCase(test, judged, dir);
    }
    round.print([...reasons.map((why) => `warning: ${why}`), `The eval cost $${costUsd.toFixed(2)}.`]);
  }
  return ended;
}

const JOBS = { scenario: scenarios, cassette: cassettes, eval: evals };

/** Each of the tests has a state afterwards, unless the run was cancelled. */
export async function runOnce(all: Test[], running: Running): Promise<void> {
  const { round, signal } = running;
  // One file that does not load would refuse its whole job.
  for (const test of all) if (test.error) round.leave([test], "errored", withHint(test.error));
  for (const kind of ["scenario", "cassette", "eval"] as const) {
    for (const project of new Set(all.map((test) => test.project))) {
      const tests = all.filter((test) => test.project === project && test.kind === kind && !round.hasSettled(test));
      if (tests.length === 0) continue;
      try {
        const { error } = (await JOBS[kind]({ ...running, project, tests })) ?? {};
        round.leave(
          tests,
          error?.cancelled ? "skipped" : "errored",
          error ? withHint(error) : "Its job gave no result for it.",
        );
      } catch (error) {
        if (signal.aborted) return;
        round.leave(tests, "errored", whyLost(error));
      }
    }
  }
}
