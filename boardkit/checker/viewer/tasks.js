// The list of tasks, and the view of one.

import { author, needInWords } from "./board.js";
import {
  badge,
  element,
  facts,
  fill,
  isolated,
  joined,
  link,
  number,
  sentence,
  taskLink,
} from "./dom.js";
import { drawEntry, historyOf, PAGE_ENTRIES } from "./history.js";
import { pagedList, table } from "./lists.js";
import { lockRow } from "./locks.js";
import { fieldsOf } from "./signed.js";
import { inputBlocks, resultBlocks, valueBlock } from "./values.js";

/** @import { Board, ViewedEntry, ViewedTask } from "./board.js" */
/** @import { Child } from "./dom.js" */
/** @import { Signed } from "./signed.js" */

const PAGE_TASKS = 20;
const LISTED_LABELS = 1000;

/**
 * How many tasks have each status, the most urgent first.
 * @param {Board} board
 */
function statusCounts(board) {
  const counts = new Map(Object.keys(board.given.tones).map((status) => [status, 0]));
  for (const { status } of board.tasks.values()) counts.set(status, (counts.get(status) ?? 0) + 1);
  return [...counts].filter(([, count]) => count);
}

/** @type {(task: ViewedTask) => ViewedTask[]} */
const withSteps = (task) => [task, ...task.steps.flatMap(withSteps)];

/**
 * Each task with its steps under it. A step in trouble brings its task to the top.
 * @param {ViewedTask[]} tasks
 */
function troubleFirst(tasks) {
  const families = tasks.map(withSteps).map((family) => {
    return { family, rank: family.reduce((least, { rank }) => Math.min(least, rank), Infinity) };
  });
  return families.sort((a, b) => a.rank - b.rank).flatMap(({ family }) => family);
}

/** @param {ViewedTask} task */
function statusBadges({ status, tone, denials }) {
  const [denier, ...others] = new Map(denials.map((entry) => [entry.key, entry])).values();
  const more = others.length ? ` and ${number(others.length)} more` : "";
  const denial = denier && `denied by ${denier.name} (${denier.key.slice(0, 8)})${more}`;
  return element(
    "span",
    "",
    badge(tone, status),
    denial && " ",
    denial && badge("denial error", denial),
  );
}

/**
 * A task that was only parked has had several attempts too, but was never tried again.
 * @param {ViewedTask} task
 */
function wasTriedAgain({ history }) {
  const [claims, releases] = ["claim", "release"].map(
    (wanted) => history.filter(({ kind, effective }) => effective && kind === wanted).length,
  );
  return claims - releases > 1;
}

/**
 * @param {string} name
 * @param {ViewedTask[]} rows
 */
function taskTable(name, rows) {
  /** @param {ViewedTask[]} tasks */
  const draw = (tasks) => {
    const cells = tasks.map((task) => {
      const { label, parent } = task;
      const step = parent && tasks.includes(parent) && label.slice(parent.label.length + 1);
      const named = element(
        "span",
        step ? "step" : "",
        link({ task: label }, isolated(step || label)),
      );
      const attempt = wasTriedAgain(task) && badge("", `attempt ${task.attempt}`);
      const detail = element("span", "", ...joined([attempt, sentence(task.why)], " "));
      return [statusBadges(task), named, detail];
    });
    return [table("tasks", ["Status", "Task", "Detail"], cells)];
  };
  /** @param {ViewedTask} task */
  const searchText = ({ label, status, why, denials }) =>
    [label, status, ...denials.map(({ name }) => `denied by ${name}`), why].join(" ");
  return pagedList({ name, rows, pageRows: PAGE_TASKS, searchText, draw });
}

/** @param {Board} board */
export function taskList(board) {
  const all = troubleFirst([...board.tasks.values()].filter(({ parent }) => !parent));
  const [filters, list] = [element("nav", "filters"), element("div", "")];
  const links = [["all", all.length], ...statusCounts(board)].map(([name, count]) => {
    const status = String(name);
    const made = link({ status }, element("b", "", number(Number(count))), ` ${status}`);
    made.className = `chip ${board.given.tones[status] ?? ""}`;
    return { status, made };
  });
  fill(filters, ...links.map(({ made }) => made)).ariaLabel = "Tasks by status";
  let shown = "";
  /** @param {string} wanted */
  function filter(wanted) {
    if (wanted === shown) return;
    shown = wanted;
    for (const { status, made } of links) made.ariaCurrent = status === wanted ? "true" : null;
    const rows = all.filter(({ status }) => wanted === "all" || status === wanted);
    fill(list, taskTable("tasks", rows));
  }
  filter("all");
  return { parts: [filters, list], filter };
}

/**
 * @param {Board} board
 * @param {unknown} labels
 */
function otherTasks(board, labels) {
  if (!Array.isArray(labels)) return [];
  const lines = labels.slice(0, LISTED_LABELS).map((label) => {
    if (board.isUnlistedLock(label))
      return element("p", "", taskLink(label), " ", badge("", "lock"));
    const task = board.tasks.get(label);
    if (!task) return element("p", "", isolated(String(label)), " ", badge("error", "missing"));
    return element("p", "", taskLink(label), " ", statusBadges(task));
  });
  return [
    ...lines,
    labels.length > lines.length && `and ${number(labels.length - lines.length)} more`,
  ];
}

/**
 * @param {Board} board
 * @param {ViewedTask} task
 */
function approvalFacts(board, task) {
  const approval = task.approval;
  if (!approval) return null;
  const { approvers, askedAgainAt, decidedAt, doubtedAt } = approval;
  const [asked, answer, doubted] = [askedAgainAt, decidedAt, doubtedAt].map((at) =>
    task.history.find(({ index }) => index === at),
  );
  const approved = doubted ? badge("warning", "approval in doubt") : badge("ok", "approved");
  const said = answer?.body.approved ? approved : badge("error", "denied");
  const lines = approvers
    .slice(0, LISTED_LABELS)
    .map((key) => element("p", "", board.who(key), " ", key === answer?.key && said));
  return {
    Approvers: lines.length ? lines : "nobody can approve it",
    "Asked again by": asked && [board.who(asked.key), ` at ${asked.at}`],
    "In doubt": doubted && [
      `#${doubted.index}, since the key of `,
      board.who(doubted.key),
      " may have been stolen, or let in by a thief",
    ],
  };
}

/**
 * @param {string} heading
 * @param {Child[]} blocks
 */
const block = (heading, ...blocks) => [
  element("h3", "", heading),
  element("div", "card padded", ...blocks),
];

/**
 * One field of an entry, or the word for the box that holds it. A careless writer may leave both.
 * @param {string} heading
 * @param {ViewedEntry | undefined} entry
 * @param {string} field
 * @param {(value: Signed) => Child | Child[]} draw
 */
function fieldBlock(heading, entry, field, draw = valueBlock) {
  const [value, box] = [entry && fieldsOf(entry).get(field), entry?.box];
  if (value === undefined && !box) return [];
  return block(heading, ...[value !== undefined && draw(value), box && badge("box", box)].flat());
}

/**
 * A label that entries name, but that has no status: a lock, or one with no task and no receipt.
 * @param {Board} board
 * @param {string} label
 * @param {ViewedEntry[]} history
 */
export function labelView(board, label, history) {
  const [mark, why] = board.isUnlistedLock(label)
    ? [badge("", "lock"), lockRow(board, label)]
    : [badge("error", "missing"), element("p", "why padded", "nobody added it")];
  return [
    element("h2", "", isolated(label), " ", mark),
    element("div", "card", why),
    ...historyOf(board, history),
  ];
}

/**
 * @param {Board} board
 * @param {ViewedTask} task
 */
export function taskView(board, task) {
  const { made, history, stepOf, state } = task;
  const body = made?.body ?? {};
  const effective = history.filter((entry) => entry.effective && entry.kind !== "approval");
  const last = effective.at(-1);
  const hasError = last?.kind === "fail" && (last.body.error || last.box);
  const ending = history.find(({ index }) => index === task.resultAt);
  const saved = effective.findLast(
    ({ kind, body, box }) =>
      ["renew", "release"].includes(kind) && (box || body.checkpoint != null),
  );
  const runs = history.filter(({ kind }) => kind === "done");
  const released = last?.kind === "release";
  const isRetried = last?.kind === "fail" && ["waiting", "queued"].includes(task.status);
  const parking = task.status === "waiting" && (released || isRetried) ? last.body : {};
  const until = typeof parking.not_before === "string" && isolated(parking.not_before);
  const about = facts({
    State: `${state}, attempt ${task.attempt}`,
    "Step of": stepOf && taskLink(stepOf),
    "Last change": last?.at,
    Safety: made && (body.safety ?? "once"),
    Priority: body.priority ? String(body.priority) : null,
    "Added by": made && [author(made.name, made.key), ` at ${made.at}`],
    After: otherTasks(board, body.after),
    Needs: joined((body.needs ?? []).slice(0, LISTED_LABELS).map(needInWords).map(isolated), ", "),
    "Not before": typeof body.not_before === "string" && isolated(body.not_before),
    ...approvalFacts(board, task),
    "Next try": isRetried && [`attempt ${task.attempt + 1}`, until && ", not before ", until],
    "Parked until": released && until,
    "Wakes on": released && otherTasks(board, parking.wakes_on),
  });
  const remedies = (task.remedies ?? []).flatMap(([when, command]) => [
    element("p", "meta", when),
    valueBlock(command),
  ]);
  const drawnRuns = runs.slice(0, PAGE_ENTRIES).map((entry) => {
    const signer = element("p", "meta", "Signed by the key ", element("code", "", entry.key));
    const drawn = drawEntry(board, entry);
    drawn.append(signer);
    return drawn;
  });
  const drawnDenials = task.denials.slice(0, PAGE_ENTRIES).map((entry) => drawEntry(board, entry));
  return [
    element("h2", "", isolated(task.label), " ", statusBadges(task)),
    element("div", "card padded", task.why && element("p", "why", sentence(task.why)), about),
    ...(task.denials.length
      ? [element("h3", "", "Denials"), element("div", "card", ...drawnDenials)]
      : []),
    ...(runs.length > 1
      ? [element("h3", "", "Runs"), element("div", "card runs", ...drawnRuns)]
      : []),
    ...(hasError ? fieldBlock(`Error of attempt ${task.attempt}`, last, "error") : []),
    ...fieldBlock("Result", ending, "result", resultBlocks),
    ...(remedies.length ? block("To move it on", ...remedies) : []),
    ...fieldBlock("Input", made, "input", inputBlocks),
    ...fieldBlock("Saved progress", saved, "checkpoint"),
    ...(task.steps.length
      ? [element("h3", "", "Steps"), taskTable("steps", task.steps.flatMap(withSteps))]
      : []),
    ...historyOf(board, history),
  ];
}
