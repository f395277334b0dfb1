// The tests that the daemon finds, as the Test Explorer's items.

import { dirname } from "node:path";
import type { v1 } from "cowork-sdk";
import * as vscode from "vscode";
import { explain, withHint } from "../messages";
import { label } from "../plain";
import { restOfLine } from "../positions";
import type { Project } from "../project";
import type { Projects } from "../projects";

export interface Test {
  item: vscode.TestItem;
  project: Project;
  kind: "scenario" | "cassette" | "eval";
  name: string;
  /** Absolute: what a job is pointed at. */
  target: string;
  /** An eval case's id, and the name of its runs. */
  evalCase?: Pick<v1.DiscoveredCase, "id" | "title">;
  /** Why it does not load. */
  error: v1.Failure | undefined;
  /** What its last run in this window gave. */
  last?: { results: v1.TestResult[]; evalDir?: string | undefined } | undefined;
}

/** What a menu hands to a command: an item, or a message with its item. */
export type Subject = vscode.TestItem | { test: vscode.TestItem | undefined };

type Listed = Omit<Test, "item" | "project"> & { group: string; note: string; location: v1.Location | undefined };

function listed(project: Project, { tests, evalCases }: v1.DiscoverResponse): Listed[] {
  const ofTest = ({ kind, name, location, error, spends }: v1.DiscoveredTest): Listed => {
    const [target, isCassette] = [location?.file ?? "", kind === "KIND_CASSETTE"];
    const [group, note] = [dirname(project.shown(target)), isCassette ? "cassette" : spends ? "spends" : ""];
    return { kind: isCassette ? "cassette" : "scenario", name, target, error, location, group, note };
  };
  const ofCase = ({ id, title, name, target, suite, location, error }: v1.DiscoveredCase): Listed => {
    const group = project.shown(suite) || ".";
    return { kind: "eval", name, target, evalCase: { id, title }, error, location, group, note: "eval" };
  };
  return [...tests.map(ofTest), ...evalCases.map(ofCase)];
}

export class Tree {
  #tests = new Map<string, Test>();
  #refreshing: Promise<void> = Promise.resolve();
  #isDue = false;
  /** The projects whose tests could not be listed, and why. */
  readonly unlisted = new Map<Project, string>();
  readonly #changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.#changed.event;

  constructor(
    private readonly controller: vscode.TestController,
    private readonly projects: Projects,
  ) {}

  get all(): Test[] {
    return [...this.#tests.values()];
  }

  of(subject: Subject | undefined): Test | undefined {
    const item = subject && "test" in subject ? subject.test : subject;
    return item && this.#tests.get(item.id);
  }

  /** The request's items may be older than the tree's, so they are matched by id. */
  selected({ include, exclude = [] }: vscode.TestRunRequest): Test[] {
    const isBelow = (item: vscode.TestItem | undefined, tops: readonly vscode.TestItem[]): boolean =>
      item !== undefined && (tops.some(({ id }) => id === item.id) || isBelow(item.parent, tops));
    return this.all.filter(({ item }) => (!include || isBelow(item, include)) && !isBelow(item, exclude));
  }

  /** One that is under way may have missed a change, so callers share the one after it. */
  refresh(): Promise<void> {
    const next = (): Promise<void> => {
      this.#isDue = false;
      return this.#refresh();
    };
    if (!this.#isDue) this.#refreshing = this.#refreshing.then(next, next);
    this.#isDue = true;
    return this.#refreshing;
  }

  async #refresh(): Promise<void> {
    const [tests, roots, projects] = [new Map<string, Test>(), [] as vscode.TestItem[], this.projects.all];
    const what = "cannot list tests";
    const found = await Promise.all(projects.map((it) => it.quietly(what, (client) => client.discoverProject())));
    this.unlisted.clear();
    for (const [index, project] of projects.entries()) {
      const { name, uri } = project.folder;
      const [root, response] = [this.#item(this.controller.items, uri.toString(), name, uri), found[index]];
      if (response) {
        this.#fill(root, project, listed(project, response), tests);
      } else {
        // Its tests stay, so that running one says what is wrong.
        this.unlisted.set(project, explain(project.problems.get(what)));
        for (const test of this.all) if (test.project === project) tests.set(test.item.id, test);
      }
      root.error = this.unlisted.get(project);
      if (root.error || root.children.size > 0) roots.push(root);
    }
    this.controller.items.replace(roots);
    this.#tests = tests;
    this.#changed.fire();
  }

  #fill(root: vscode.TestItem, project: Project, all: Listed[], tests: Map<string, Test>): void {
    const groups = new Map<string, { parent: vscode.TestItem; items: vscode.TestItem[] }>();
    for (const { group, note, location, ...fields } of all) {
      const uri = project.uriOf(location?.file ?? fields.target);
      // A folder of the workspace that lies in this one lists its own.
      if ((this.projects.of(uri) ?? project) !== project) continue;
      const { parent, items } = groups.get(group) ?? {
        parent: group === "." ? root : this.#item(root.children, `${root.id}|${group}/`, group, project.uriOf(group)),
        items: [],
      };
      const id = `${root.id}|${fields.evalCase?.id ?? fields.target}`;
      // As a description, the note would be all that a screen reader says.
      const item = this.#item(parent.children, id, note ? `${fields.name} · ${note}` : fields.name, uri);
      const start = restOfLine(location).start;
      item.range = new vscode.Range(start, start);
      item.error = fields.error && project.shorten(withHint(fields.error));
      groups.set(group, { parent, items: [...items, item] });
      // A run that is under way holds the earlier object.
      tests.set(id, Object.assign(this.#tests.get(id) ?? {}, { ...fields, item, project }));
    }
    const inner = [...groups.values()].filter(({ parent }) => parent !== root);
    for (const { parent, items } of inner) parent.children.replace(items);
    root.children.replace([...inner.map(({ parent }) => parent), ...(groups.get(".")?.items ?? [])]);
  }

  /** An item that is there already is kept. */
  #item(among: vscode.TestItemCollection, id: string, name: string, uri: vscode.Uri): vscode.TestItem {
    return Object.assign(among.get(id) ?? this.controller.createTestItem(id, "", uri), { label: label(name) });
  }
}
