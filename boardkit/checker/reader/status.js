// docs/reference/status.md: the one status of each label, as the text ends.

/** @import { Task } from "./task.js" */

/**
 * @typedef {keyof typeof STATUS_BY_REASON} Reason
 *
 * @typedef {object} Grounds What a reason rests on, for whoever puts it into words.
 * @property {number[]} [entries] By index.
 * @property {string[]} [labels] The tasks that it waits on, or its needs.
 * @property {string[]} [keys] Its approvers, or the key whose queue it is in.
 * @property {number | null} [until] When its lease or its wait ends.
 *
 * @typedef {[Reason, Grounds]} Row
 *
 * @typedef {object} Runs What a label's receipts show, whether or not anybody added it.
 * @property {number | null} firstDone
 * @property {Map<string, number>} faults For each `…-execution` code, its first entry.
 *
 * @typedef {object} Surroundings
 * @property {(label: string) => Task | undefined} taskOf
 * @property {(key: string) => boolean} mayWork
 * @property {(entry: {key: string, index: number}) => boolean} doubts Whether it is in doubt.
 * @property {number} now
 */

const STATUS_BY_REASON = {
  "run-twice": "run twice",
  "run-unclaimed": "run unclaimed",
  "run-unapproved": "run unapproved",
  repeated: "repeated",
  resolved: "resolved by hand",
  "maybe-twice": "may have run twice",
  "result-lost": "result lost",
  done: "done",
  "done-late": "done late",
  cancelled: "cancelled",
  running: "running",
  "lease-expired": "lease expired",
  "in-doubt": "in doubt",
  failed: "failed",
  denied: "denied",
  "not-needed": "not needed",
  blocked: "blocked",
  approval: "needs approval",
  after: "waiting",
  "not-before": "waiting",
  parked: "waiting",
  "queued-for": "queued",
  needs: "queued",
  ready: "queued",
};

/** @type {Reason[]} */
const ALWAYS_STUCK = [
  "run-twice",
  "run-unclaimed",
  "run-unapproved",
  "done-late",
  "lease-expired",
  "in-doubt",
  "blocked",
  "approval",
];
/** @type {Reason[]} */
const STUCK_UNLESS_A_STEP = ["failed", "denied"];

/**
 * Null for a lock, which is not work, unless its receipts show a fault.
 * @param {string} label A task's, or one that has receipts.
 * @param {Runs | undefined} runs
 * @param {Surroundings} around
 */
export function statusOf(label, runs, around) {
  const task = around.taskOf(label);
  const fault = faultRow(runs, task);
  if (task?.isLock && !fault) return null;
  // Where nobody added the task, each receipt is unclaimed, so a fault's row fits.
  const [reason, grounds] = fault ?? stateRow(/** @type {Task} */ (task), around);
  const stepOf = task?.stepOf?.label ?? null;
  return {
    label,
    reason,
    status: STATUS_BY_REASON[reason],
    stuck:
      ALWAYS_STUCK.includes(reason) || (stepOf === null && STUCK_UNLESS_A_STEP.includes(reason)),
    state: task?.state ?? "missing",
    attempt: task?.attempt ?? 0,
    stepOf,
    resultAt: task?.resultIndex ?? null,
    approval: task?.approvers ? approvalOf(task, around.doubts) : null,
    grounds,
  };
}

/**
 * @param {Task} task One that has `approvers`.
 * @param {Surroundings["doubts"]} doubts
 */
function approvalOf({ approvers, decision, askedAgain }, doubts) {
  // A denial stands, whoever wrote it or asked for it.
  const restsOn = decision?.approved ? [decision, askedAgain] : [];
  return {
    approvers: [...(approvers ?? [])],
    askedAgainAt: askedAgain?.index ?? null,
    decidedAt: decision?.index ?? null,
    doubtedAt: restsOn.find((entry) => entry && doubts(entry))?.index ?? null,
  };
}

/**
 * @param {Runs | undefined} runs
 * @param {Task | undefined} task
 * @returns {Row | null}
 */
function faultRow(runs, task) {
  if (!runs) return null;
  /** @type {(reason: Reason, code: string, earlier?: number | null) => Row | null} */
  const row = (reason, code, earlier = null) => {
    const index = runs.faults.get(code);
    if (index === undefined) return null;
    return [reason, { entries: earlier === null ? [index] : [earlier, index] }];
  };
  return (
    row("run-twice", "duplicate-execution", runs.firstDone) ??
    row("run-unclaimed", "unclaimed-execution") ??
    row("run-unapproved", "unapproved-execution") ??
    (task?.state === "done" ? row("repeated", "repeated-execution", runs.firstDone) : null)
  );
}

/**
 * @param {Task} task
 * @param {Surroundings} around
 * @returns {Row}
 */
function stateRow(task, around) {
  const { state, until, lastEffect } = task;
  const entries = [lastEffect.index];
  if (state === "done") {
    if (lastEffect.frame.kind === "resolve") return ["resolved", { entries }];
    if (task.ranAgainInDoubt) return ["maybe-twice", { entries }];
    return [typeof lastEffect.body.result_error === "string" ? "result-lost" : "done", { entries }];
  }
  const goesOn = task.movable && (state === "queued" || state === "running");
  if (task.lateDone !== null && !goesOn) return ["done-late", { entries: [task.lateDone] }];
  if (state === "cancelled") return ["cancelled", { entries }];
  if (state === "running") {
    const lapsed = task.mayRunAgain ? "lease-expired" : "in-doubt";
    return [until > around.now ? "running" : lapsed, { entries, until }];
  }
  if (state === "failed")
    return [task.latestClaim?.endedSurely ? "failed" : "in-doubt", { entries }];
  return queuedRow(task, around);
}

/**
 * @param {Task} task
 * @param {Surroundings} around
 * @returns {Row}
 */
function queuedRow(task, { taskOf, mayWork, doubts, now }) {
  const { approvers, assignee, decision, notBefore, parking } = task;
  if (decision?.approved === false) return ["denied", { entries: [decision.index] }];
  if (task.isNotNeeded) return ["not-needed", {}];
  const blockers = task.blockers(taskOf);
  if (blockers.length) return ["blocked", { labels: blockers }];
  if (assignee && !mayWork(assignee)) return ["blocked", { keys: [assignee] }];
  if (approvers && !decision) return ["approval", { keys: [...approvers] }];
  const { doubtedAt } = approvalOf(task, doubts);
  if (doubtedAt !== null) return ["approval", { entries: [doubtedAt] }];
  const unfinished = task.after.filter((label) => taskOf(label)?.state !== "done");
  if (unfinished.length) return ["after", { labels: unfinished }];
  if (notBefore !== null && notBefore > now) return ["not-before", { until: notBefore }];
  if (parking && (parking.until ?? Infinity) > now) {
    const { labels, until, seenSize } = parking;
    const hasNews = labels.some((label) => (taskOf(label)?.newsIndex ?? -1) >= seenSize);
    if (!hasNews) return ["parked", { labels, until }];
  }
  if (assignee) return ["queued-for", { keys: [assignee] }];
  // Every worker that follows section 7 meets this one without being told.
  const needs = task.needs.filter((need) => need !== "boardkit-2");
  return needs.length ? ["needs", { labels: needs }] : ["ready", {}];
}
