// Where each task stands, in the words of views/html/standing.py. The verdict gives a
// task's state; this adds what its entries say about why it is in that state.

import { isHex64 } from "../reader/bodies.js";
import { realTime } from "../reader/frames.js";
import { historiesOf } from "../viewer/board.js";

/** @import { Verdict } from "../reader/verify.js" */
/** @import { Standing, ViewedEntry } from "../viewer/board.js" */

/** @typedef {[status: string, why: string]} Said */

const QUOTED_CHARS = 200;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** @param {string} text */
const quoted = (text) =>
  `'${text.length > QUOTED_CHARS ? `${text.slice(0, QUOTED_CHARS).toWellFormed()}…` : text}'`;
/** @param {unknown} text */
const saying = (text) => (text && typeof text === "string" ? `: ${quoted(text)}` : "");
/** @type {(list: unknown, fits: (item: unknown) => boolean) => string[]} */
const itemsOf = (list, fits) => (Array.isArray(list) && list.every(fits) ? list : []);
/** @param {unknown} item */
const isText = (item) => typeof item === "string" && item !== "" && [...item].length <= 200;
/** @param {unknown} at */
const timeIn = (at) => (typeof at === "string" && at.length === 24 ? realTime(at) : null);

/**
 * @param {Verdict["tasks"][number]} task
 * @param {ViewedEntry[]} history
 */
function summaryOf(task, history) {
  const changes = history.filter(({ effective, kind }) => effective && kind !== "approval");
  const made = changes[0].body;
  const approvers = itemsOf(made.approvers, isHex64);
  let [tries, lease, until, news] = [0, 0, 0, 0];
  for (const { kind, body, at, index } of history.filter(({ effective }) => effective)) {
    if (kind === "claim") [tries, lease, until] = [tries + 1, body.lease * 1000, 0];
    if (kind === "claim" || kind === "renew") until = Math.max(until, Date.parse(at) + lease);
    if (kind === "release") tries--;
    if (kind === "resolve") tries = 0;
    const parks = kind === "release" && parkingIn(body);
    if (!parks && !["claim", "renew", "steal"].includes(kind)) news = index;
  }
  return {
    ...task,
    made,
    index: changes[0].index,
    approvers,
    until,
    news,
    last: changes[changes.length - 1],
    lastButSteals: changes.findLast(({ kind }) => kind !== "steal") ?? changes[0],
    mayRunAgain: (made.safety ?? "once") !== "once" && tries < (made.max_attempts ?? 3),
    runs: history.filter(({ kind }) => kind === "done"),
    answer: history.find(
      ({ kind, effective, key }) => kind === "approval" && effective && approvers.includes(key),
    ),
  };
}

/** @param {Record<string, any>} release */
function parkingIn(release) {
  const [time, labels] = [timeIn(release.not_before), itemsOf(release.wakes_on, isText)];
  return time === null && !labels.length ? null : { time, labels };
}

/** @typedef {ReturnType<typeof summaryOf>} Summary */

export class Standings {
  /** @type {Map<string, Summary>} */
  #tasks = new Map();
  #faults;
  #names;
  #scopes;
  #now;

  /**
   * @param {Verdict} verdict
   * @param {ViewedEntry[]} entries
   * @param {Map<string, string | null>} names
   */
  constructor(verdict, entries, names) {
    const histories = historiesOf(entries);
    for (const task of verdict.tasks) {
      this.#tasks.set(task.task, summaryOf(task, histories.get(task.task) ?? []));
    }
    this.#faults = new Set(verdict.findings.map(({ code, task }) => `${code} ${task ?? ""}`));
    this.#names = names;
    this.#scopes = new Map(verdict.members.map(({ key, scopes }) => [key, scopes]));
    this.#now = Date.parse(verdict.now);
  }

  /** @returns {Standing[]} */
  list() {
    return Array.from(this.#tasks, ([label, task]) => {
      const [status, why] = this.#fault(task) ?? this.#plain(task);
      return {
        label,
        status,
        why,
        state: task.state,
        attempt: task.attempt,
        stepOf: this.#stepOf(task),
      };
    });
  }

  /** @param {Summary} step */
  #stepOf({ task, made, index }) {
    for (let label = made.needs?.includes("boardkit-run") ? task : ""; label.includes("/"); ) {
      label = label.slice(0, label.lastIndexOf("/"));
      const parent = this.#tasks.get(label);
      if (parent && parent.index < index && parent.attempt) return label;
    }
    return null;
  }

  /** @param {string} key */
  #who(key, name = this.#names.get(key)) {
    return name ? `${name} (${key.slice(0, 8)})` : key.slice(0, 8);
  }

  /**
   * @param {Summary} task
   * @returns {Said | null}
   */
  #fault(task) {
    /** @param {string} code */
    const has = (code) => this.#faults.has(`${code}-execution ${task.task}`);
    if (task.runs.length > 1) {
      const [first, second] = task.runs.slice(0, 2).map(({ key, name }) => this.#who(key, name));
      const status = has("repeated") && !has("duplicate") ? "repeated" : "run twice";
      return [status, `done by ${first}, and again by ${second}`];
    }
    if (has("unclaimed")) return ["run unclaimed", `${task.state}, and run with no claim`];
    if (has("unapproved")) return ["run unapproved", `${task.state}, and run with no approval`];
    return null;
  }

  /**
   * @param {Summary} task
   * @returns {Said}
   */
  #plain(task) {
    const { state, until } = task;
    const { kind, key, name, body } = task.last;
    const by = this.#who(key, name);
    if (state === "queued") return this.#queued(task);
    if (state === "cancelled") return [state, `cancelled by ${by}${saying(body.reason)}`];
    if (kind === "resolve") return ["resolved by hand", `resolved by ${by}${saying(body.reason)}`];
    if (state === "done" && typeof body.result_error === "string") {
      return ["result lost", `done by ${by}, but its result was lost${saying(body.result_error)}`];
    }
    if (state === "done") return [state, `done by ${by}`];
    if (state === "failed") {
      const rivals = itemsOf(body.elsewhere, (id) => typeof id === "string" && UUID.test(id));
      return [rivals.length ? "in doubt" : state, `failed under ${by}${saying(body.error)}`];
    }
    const held = `held by ${by} until ${new Date(until).toISOString()}`;
    if (until > this.#now) return [state, held];
    return [task.mayRunAgain ? "lease expired" : "in doubt", `it was ${held}, and has no receipt`];
  }

  /**
   * @param {Summary} task
   * @returns {Said}
   */
  #queued(task) {
    const { made, answer, approvers, assignee } = task;
    if (answer && !answer.body.approved) {
      return ["denied", `denied by ${this.#who(answer.key)}${saying(answer.body.reason)}`];
    }
    /** @type {string[]} */
    const after = made.after ?? [];
    for (const label of after) {
      const earlier = this.#tasks.get(label);
      const isDenied = earlier?.state === "queued" && earlier.answer?.body.approved === false;
      const state = isDenied ? "denied" : (earlier?.state ?? "missing");
      if (["done", "queued", "running"].includes(state)) continue;
      return ["blocked", `waits for ${quoted(label)}, which is ${state}`];
    }
    if (made.approvers != null && !answer) {
      const names = approvers.slice(0, 5).map((key) => this.#who(key));
      return ["needs approval", names.length ? `from ${names.join(" or ")}` : "nobody can give it"];
    }
    if (assignee && !(this.#scopes.get(assignee) ?? this.#scopes.get("*"))?.includes("work")) {
      return ["blocked", `queued for ${this.#who(assignee)}, who may not work here`];
    }
    const unfinished = after.find((label) => this.#tasks.get(label)?.state !== "done");
    if (unfinished) return ["waiting", `waits for ${quoted(unfinished)}`];
    if ((timeIn(made.not_before) ?? 0) > this.#now) return ["waiting", `until ${made.not_before}`];
    const parked = this.#parked(task.lastButSteals);
    if (parked) return ["waiting", parked];
    return ["queued", assignee ? `queued for ${this.#who(assignee)}` : "ready"];
  }

  /**
   * News counts from the release's `seen`, which the reader does not pass on. So news that came
   * while the release was on its way is missed here, until the task is claimed.
   * @param {ViewedEntry} release
   */
  #parked({ kind, body, index }) {
    const parking = kind === "release" && parkingIn(body);
    if (!parking || (parking.time ?? Infinity) <= this.#now) return null;
    if (parking.labels.some((label) => (this.#tasks.get(label)?.news ?? 0) > index)) return null;
    const ends = parking.labels.slice(0, 5).map((label) => `news of ${quoted(label)}`);
    return `parked until ${[...ends, ...(parking.time === null ? [] : [body.not_before])].join(" or ")}`;
  }
}
