// What the viewer is given, by the report or by the checker, and the indexes that it needs.

import { describesLock } from "../reader/locks.js";
import { element } from "./dom.js";

/**
 * @typedef {object} ViewedEntry An accepted entry.
 * @property {number} index
 * @property {number} line
 * @property {string} kind
 * @property {string} id
 * @property {string} key
 * @property {string} name The key's one name.
 * @property {string} at
 * @property {boolean} effective
 * @property {Record<string, any>} body
 * @property {string} json The text of its body, from which its values are shown.
 * @property {"sealed" | "erased" | null} [box] On a private board, if its private fields cannot be shown.
 *
 * @typedef {object} Approval Entries are given by index.
 * @property {string[]} approvers The present ones. None if nobody can approve.
 * @property {number | null} [askedAgainAt] The requeue that last asked again.
 * @property {number | null} [decidedAt] The answer that approved or denied the task.
 * @property {number | null} [doubtedAt] Whichever of those puts its approval in doubt.
 *
 * @typedef {object} Standing
 * @property {string} label
 * @property {string} status One of `tones`.
 * @property {string} why
 * @property {boolean} stuck Whether it needs a person.
 * @property {string} state As the format has it, or "missing" if nobody added the task.
 * @property {number} attempt
 * @property {string | null} stepOf
 * @property {number | null} [resultAt] The index of the entry that holds its result.
 * @property {Approval | null} [approval] Null if it has no `approvers`.
 * @property {[when: string, command: string][]} [remedies]
 *
 * @typedef {Standing & {tone: string, rank: number, parent?: ViewedTask, steps: ViewedTask[],
 *   history: ViewedEntry[], made?: ViewedEntry, denials: ViewedEntry[]}} ViewedTask
 * @typedef {{entry: ViewedEntry, parent?: Post, depth: number, replies: Post[]}} Post
 * @typedef {{key: string, scopes: readonly string[], doubtFrom?: number | null}} ViewedMember
 *
 * @typedef {object} Given
 * @property {number} now
 * @property {number} frames
 * @property {ViewedEntry[]} entries
 * @property {Standing[]} tasks Without the locks, unless their receipts show a fault.
 * @property {ViewedMember[]} members
 * @property {Map<string, string>} names Each key's one name.
 * @property {string[]} guards
 * @property {number} quorum
 * @property {{index: number, to: string}[]} moves
 * @property {Record<string, string>} tones Each status, the most urgent first, with its colour.
 */

export const TASK_KINDS = new Set("task claim renew done fail release steal resolve".split(" "));

/** What a box of each kind stands for. Only a member can tell which of these it really holds. */
export const BOXED_BY_KIND = new Map([
  ["post", "text"],
  ["task", "input"],
  ["renew", "checkpoint"],
  ["release", "checkpoint"],
  ["done", "result"],
  ["fail", "error"],
  ["resolve", "reason or result"],
  ["approval", "reason"],
]);

const OWN_NEEDS = new Map([
  ["boardkit-run", "the command or call that added it"],
  ["boardkit-2", "a worker that knows timers and approvals"],
  ["boardkit-lock", "no limit on its tries"],
]);

/** @param {string} need */
export const needInWords = (need) => OWN_NEEDS.get(need) ?? `'${need}'`;

/**
 * The entries that name each task.
 * @param {ViewedEntry[]} entries
 */
function historiesOf(entries) {
  /** @type {Map<string, ViewedEntry[]>} */
  const histories = new Map();
  for (const entry of entries) {
    if (!TASK_KINDS.has(entry.kind) && entry.kind !== "approval") continue;
    const history = histories.get(entry.body.task);
    if (history) history.push(entry);
    else histories.set(entry.body.task, [entry]);
  }
  return histories;
}

/**
 * A receipt says that something was executed, even if it changed nothing on the board.
 * @param {ViewedEntry} entry
 */
export const ranAnyway = ({ kind, effective }) =>
  !effective && (kind === "done" || kind === "fail");

/**
 * The denials that its status does not tell of: any of a done task, and an approver's late one.
 * @param {Standing} task
 * @param {ViewedEntry[]} history
 */
const denialsOf = ({ status, state, approval }, history) =>
  history.filter(
    ({ kind, effective, key, body }) =>
      kind === "approval" &&
      effective &&
      !body.approved &&
      !["denied", "cancelled"].includes(status) &&
      (state === "done" || approval?.approvers.includes(key)),
  );

/**
 * @param {string | null | undefined} name
 * @param {string} key
 */
export const author = (name, key) =>
  element("span", "who", name && element("b", "", name), " ", element("code", "", key.slice(0, 8)));

/**
 * Each post, followed by its replies. A chain can be too deep for recursion.
 * @param {Post[]} roots
 */
export function inReadingOrder(roots) {
  const ordered = [];
  const stack = roots.toReversed();
  for (let post = stack.pop(); post; post = stack.pop()) {
    ordered.push(post);
    for (const reply of post.replies.toReversed()) stack.push(reply);
  }
  return ordered;
}

export class Board {
  /** @type {Map<string, ViewedTask>} */
  tasks = new Map();
  /** @type {Map<number, Post>} */
  posts = new Map();
  /**
   * Each thread's posts that reply to none.
   * @type {Map<string, Post[]>}
   */
  threads = new Map();

  /** @param {Given} given */
  constructor(given) {
    this.given = given;
    this.names = given.names;
    this.histories = historiesOf(given.entries);
    this.#gatherTasks();
    this.#gatherPosts();
  }

  /** @param {string} key */
  who(key) {
    return author(this.names.get(key), key);
  }

  /** @param {string} label */
  isUnlistedLock(label) {
    if (this.tasks.has(label)) return false;
    const made = this.histories.get(label)?.find(({ kind }) => kind === "task");
    return made !== undefined && describesLock(made.body);
  }

  #gatherTasks() {
    const { tasks, tones } = this.given;
    const statuses = Object.keys(tones);
    for (const standing of tasks) {
      const history = this.histories.get(standing.label) ?? [];
      const made = history.find(({ kind }) => kind === "task");
      const denials = denialsOf(standing, history);
      const urgent = [standing.status, denials.length > 0 && "denied"];
      const rank = statuses.findIndex((status) => urgent.includes(status));
      const more = { tone: tones[standing.status], rank, history, made, denials, steps: [] };
      this.tasks.set(standing.label, { ...standing, ...more });
    }
    for (const task of this.tasks.values()) {
      task.parent = this.tasks.get(task.stepOf ?? "");
      task.parent?.steps.push(task);
    }
  }

  #gatherPosts() {
    /** @type {Map<string, Post>} */
    const byIdentity = new Map();
    for (const entry of this.given.entries) {
      if (entry.kind !== "post") continue;
      const { thread, reply_to: to } = entry.body;
      const named = to ? byIdentity.get(to.key + to.id) : undefined;
      const parent = named?.entry.body.thread === thread ? named : undefined;
      const post = { entry, parent, depth: parent ? parent.depth + 1 : 0, replies: [] };
      if (!this.threads.has(thread)) this.threads.set(thread, []);
      (parent?.replies ?? this.threads.get(thread))?.push(post);
      byIdentity.set(entry.key + entry.id, post);
      this.posts.set(entry.index, post);
    }
  }
}
