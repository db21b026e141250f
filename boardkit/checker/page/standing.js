// Puts each status that the reader gives into words.

import { needInWords, TASK_KINDS } from "../viewer/board.js";

/** @import { Reason } from "../reader/status.js" */
/** @import { Verdict } from "../reader/verify.js" */
/** @import { Standing, ViewedEntry } from "../viewer/board.js" */

/**
 * @typedef {object} Phrases A status's grounds, each in words, and empty if it has none.
 * @property {string} by Who wrote its first entry.
 * @property {string} againBy Who wrote its second.
 * @property {(field: string) => string} says A private field of its first entry, after a colon.
 * @property {string} tasks
 * @property {string} needs
 * @property {string} keys
 * @property {string} until
 * @property {string} state
 * @property {string} parent The task of which it is a step.
 * @property {boolean} isRetried Whether it is queued again after a `fail`.
 */

const QUOTED_CHARS = 200;
const NAMED_ITEMS = 5;

/** @param {string} text */
const shortened = (text) =>
  text.length > QUOTED_CHARS ? `${text.slice(0, QUOTED_CHARS).toWellFormed()}…` : text;

/**
 * Several lines as one: the first and the last. A Python traceback begins at its exception.
 * @param {string} text
 */
function gist(text) {
  const lines = text.trim().split("\n");
  const lastFrame = lines.findLastIndex((line) => line.startsWith('  File "'));
  const exception = lines.findIndex((line, at) => at > lastFrame && !line.startsWith(" "));
  const [first, ...rest] = lines.slice(Math.max(0, exception));
  return [first, ...rest.slice(-1)].map((line) => shortened(line.trim())).join(" … ");
}

/** @type {(entry: ViewedEntry | undefined, field: string) => string} */
function saidIn(entry, field) {
  if (entry?.box) return `: ${entry.box}`;
  const text = entry?.body[field];
  return text && typeof text === "string" ? `: '${gist(text)}'` : "";
}

/** @type {(items: string[], inWords: (item: string) => string, separator: string) => string} */
function firstFew(items, inWords, separator) {
  const rest = items.length > NAMED_ITEMS ? [`${items.length - NAMED_ITEMS} more`] : [];
  return [...items.slice(0, NAMED_ITEMS).map(inWords), ...rest].join(separator);
}

/** @type {Record<Reason, (phrases: Phrases) => string>} */
const SENTENCES = {
  "run-twice": ({ by, againBy }) => `done by ${by}, and again by ${againBy}`,
  "run-unclaimed": ({ by, state }) => `run by ${by} with no claim; ${state}`,
  "run-unapproved": ({ by, state }) => `run by ${by} with no approval; ${state}`,
  repeated: ({ by, againBy }) => `done by ${by}, and again by ${againBy}`,
  resolved: ({ by, says }) => `resolved by hand as done, by ${by}${says("reason")}`,
  "maybe-twice": ({ by }) => `done by ${by}, but it was run again while in doubt`,
  "result-lost": ({ by, says }) => `done by ${by}, but its result was lost${says("result_error")}`,
  done: ({ by }) => `done by ${by}`,
  "done-late": ({ by, state }) => `${by} has done it, but ${state}`,
  cancelled: ({ by, says }) => `cancelled by ${by}${says("reason")}`,
  running: ({ by, until }) => `held by ${by} until ${until}`,
  "lease-expired": ({ by, until }) =>
    `it was held by ${by} until ${until}, and a worker may take it over`,
  "in-doubt": ({ by, until, says }) =>
    until
      ? `it was held by ${by} until ${until}, and has no receipt`
      : `${by} could not tell whether it has run${says("error")}`,
  failed: ({ by, says }) => `failed under ${by}${says("error")}`,
  denied: ({ by, says }) => `denied by ${by}${says("reason")}`,
  "not-needed": ({ parent }) => `it is a step of ${parent}`,
  blocked: ({ tasks, keys }) =>
    tasks ? `after ${tasks}` : `queued for ${keys}, who may not work here`,
  approval: ({ by, keys }) => {
    const cause = "may have been stolen, or let in by a thief";
    if (by) return `its approval is in doubt, since the key of ${by} ${cause}`;
    return keys ? `waiting for approval from ${keys}` : "nobody can approve it";
  },
  after: ({ tasks }) => `after ${tasks}`,
  "not-before": ({ until }) => `not before ${until}`,
  parked: ({ tasks, until, isRetried }) =>
    isRetried
      ? `next try at ${until}`
      : `parked${tasks && ` on ${tasks}`}${until && ` until ${until}`}`,
  "queued-for": ({ keys }) => `queued for ${keys}`,
  needs: ({ needs }) => `needs ${needs}`,
  ready: () => "ready",
};

/**
 * @param {Verdict} verdict
 * @param {ViewedEntry[]} entries
 * @returns {Standing[]}
 */
export function standingsOf({ tasks, statuses, names }, entries) {
  const byIndex = new Map(entries.map((entry) => [entry.index, entry]));
  const byLabel = new Map(statuses.map(({ label, status }) => [label, status]));
  for (const { task, lock } of tasks) if (lock && !byLabel.has(task)) byLabel.set(task, "lock");
  const changes = entries.filter(({ kind, effective }) => effective && TASK_KINDS.has(kind));
  const lastChanges = new Map(changes.map((entry) => [entry.body.task, entry]));
  /** @param {string} key */
  const who = (key) => (names[key] ? `${names[key]} (${key.slice(0, 8)})` : key.slice(0, 8));
  /** @param {string} label */
  const withStatus = (label) => `'${label}' (${byLabel.get(label) ?? "missing"})`;
  return statuses.map(({ reason, grounds, ...standing }) => {
    const { entries: indexes = [], labels = [], keys = [], until = null } = grounds;
    const [first, second] = indexes.map((index) => byIndex.get(index));
    const last = lastChanges.get(standing.label);
    const isRetried = last?.kind === "fail" && ["waiting", "queued"].includes(standing.status);
    const why = SENTENCES[reason]({
      by: first ? who(first.key) : "",
      againBy: second ? who(second.key) : "",
      says: (field) => saidIn(first, field),
      tasks: firstFew(labels, withStatus, ", "),
      needs: firstFew(labels, needInWords, ", "),
      keys: firstFew(keys, who, " or "),
      until: until === null ? "" : new Date(until).toISOString(),
      state: standing.state === "missing" ? "nobody added it" : `it is ${standing.state}`,
      parent: withStatus(standing.stepOf ?? ""),
      isRetried,
    });
    const failure = isRetried ? `; attempt ${standing.attempt} failed${saidIn(last, "error")}` : "";
    return { ...standing, why: why + failure };
  });
}
