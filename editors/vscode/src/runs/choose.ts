// Which run a command is about.

import * as vscode from "vscode";
import { label } from "../plain";
import type { Project } from "../project";
import type { Projects } from "../projects";
import type { Explorer } from "../tests/explorer";
import type { Subject } from "../tests/tree";

export interface Chosen {
  project: Project;
  name: string;
  /** What its report is made from. */
  reportTargets: string[];
  /** A test has a run for each lane, and an eval case for each arm and repeat. */
  runs: { dir: string; variant: string }[];
}

/** The last run of the test that a menu was opened on, or else one from the project's history. */
export async function chooseRun(
  projects: Projects,
  explorer: Explorer,
  subject?: Subject,
): Promise<Chosen | undefined> {
  const test = explorer.tree.of(subject);
  if (test?.last) {
    const { results, evalDir } = test.last;
    const runs = results.flatMap(({ result, variant, lane }) =>
      result?.runDir ? [{ dir: result.runDir, variant: variant ?? lane ?? "" }] : [],
    );
    const reportTargets = evalDir ? [evalDir] : runs.map(({ dir }) => dir);
    return { project: test.project, name: test.name, reportTargets, runs };
  }
  const project = await projects.pick();
  if (!project) return undefined;
  const { runs } = await project.daemon.use((client) => client.listPastRuns());
  const items = runs
    .filter(({ pruned }) => !pruned)
    .map((run) => ({
      label: `${run.pass ? "$(pass)" : "$(error)"} ${label(run.scenario)}`,
      description: `${run.command}, ${new Date(run.ts).toLocaleString()}`,
      run,
    }));
  if (items.length === 0) throw new Error(`No run of ${project.folder.name} is kept. Run a test first.`);
  const { run } = (await vscode.window.showQuickPick(items, { placeHolder: "Which run?" })) ?? {};
  return run && { project, name: run.scenario, reportTargets: [run.runDir], runs: [{ dir: run.runDir, variant: "" }] };
}
