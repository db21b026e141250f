// Puts each status that the reader gives into words.

/** @import { Reason } from "../reader/status.js" */
/** @import { Verdict } from "../reader/verify.js" */
/** @import { Standing, ViewedEntry } from "../viewer/board.js" */

/**
 * @typedef {object} Phrases A status's grounds, each in words, and empty if it has none.
 * @property {string} by Who wrote its first entry.
 * @property {string} againBy Who wrote its second.
 * @property {Record<string, any>} body Of its first entry.
 * @property {(field: string) => string} says A private field of that entry, after a colon.
 * @property {string} tasks
 * @property {string} needs
 * @property {string} keys
 * @property {string} until
 * @property {string} state
 */

const QUOTED_CHARS = 200;
const NAMED_ITEMS = 5;

/** @param {string} text */
const quoted = (text) =>
  `'${text.length > QUOTED_CHARS ? `${text.slice(0, QUOTED_CHARS).toWellFormed()}…` : text}'`;
/** @param {unknown} text */
const saying = (text) => (text && typeof text === "string" ? `: ${quoted(text)}` : "");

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
  "result-lost": ({ by, body }) =>
    `done by ${by}, but its result was lost${saying(body.result_error)}`,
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
  "not-needed": () => "the task that it is a step of no longer needs it",
  blocked: ({ tasks, keys }) =>
    tasks ? `after ${tasks}` : `queued for ${keys}, who may not work here`,
  approval: ({ by, keys }) => {
    const cause = "may have been stolen, or let in by a thief";
    if (by) return `its approval is in doubt, since the key of ${by} ${cause}`;
    return keys ? `waiting for approval from ${keys}` : "nobody can approve it";
  },
  after: ({ tasks }) => `after ${tasks}`,
  "not-before": ({ until }) => `not before ${until}`,
  parked: ({ tasks, until }) => `parked${tasks && ` on ${tasks}`}${until && ` until ${until}`}`,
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
  /** @param {string} key */
  const who = (key) => (names[key] ? `${names[key]} (${key.slice(0, 8)})` : key.slice(0, 8));
  /** @param {string} label */
  const withStatus = (label) => `${quoted(label)} (${byLabel.get(label) ?? "missing"})`;
  return statuses.map(({ reason, grounds, ...standing }) => {
    const { entries: indexes = [], labels = [], keys = [], until = null } = grounds;
    const [first, second] = indexes.map((index) => byIndex.get(index));
    const why = SENTENCES[reason]({
      by: first ? who(first.key) : "",
      againBy: second ? who(second.key) : "",
      body: first?.body ?? {},
      says: (field) => (first?.box ? `: ${first.box}` : saying(first?.body[field])),
      tasks: firstFew(labels, withStatus, ", "),
      needs: firstFew(
        labels,
        (need) => (need === "boardkit-run" ? "its own caller" : quoted(need)),
        ", ",
      ),
      keys: firstFew(keys, who, " or "),
      until: until === null ? "" : new Date(until).toISOString(),
      state: standing.state === "missing" ? "nobody added it" : `it is ${standing.state}`,
    });
    return { ...standing, why };
  });
}
