// The locks, and who holds each now (format, section 7).

import { describesLock } from "../reader/locks.js";
import { element, isolated, joined, link } from "./dom.js";
import { pagedList } from "./lists.js";

/** @import { Board, ViewedEntry } from "./board.js" */
/** @import { Child } from "./dom.js" */

/**
 * @typedef {{claim: ViewedEntry, until: number}} LockLease
 * @typedef {{name: string, label: string, leases: LockLease[], hasEnded?: boolean}} NamedLock
 *   All the slots of one name, with the label of the first.
 */

/** @param {string} label */
const lockName = (label) => label.replace(/^lock:\d+:/, "");
/** @type {(outer: string, name: string) => boolean} */
const isFolderOf = (outer, name) => outer !== name && outer.endsWith("/") && name.startsWith(outer);
/** @type {(name: string, other: string) => boolean} */
const overlap = (name, other) => isFolderOf(name, other) || isFolderOf(other, name);

/**
 * The held ones come first.
 * @param {Board} board
 */
function locksOf({ given }) {
  /** @type {Map<string, NamedLock>} */
  const byName = new Map();
  /** @type {Map<string, NamedLock | undefined>} */
  const byLabel = new Map();
  /** @type {Map<string, LockLease & {lock: NamedLock, holds: boolean}>} */
  const running = new Map();
  for (const entry of given.entries) {
    const { kind, effective, body, at } = entry;
    if (kind === "task" && effective && describesLock(body)) {
      const name = lockName(body.task);
      if (!byName.has(name)) byName.set(name, { name, label: body.task, leases: [] });
      byLabel.set(body.task, byName.get(name));
    }
    const [lock, lease] = [byLabel.get(body.task), running.get(body.task)];
    if (!lock || !effective) continue;
    if (kind === "claim") {
      const holds = ![...running.values()].some((other) => overlap(lock.name, other.lock.name));
      const until = Date.parse(at) + body.lease * 1000;
      running.set(body.task, { lock, claim: entry, until, holds });
    } else if (kind === "renew" && lease) {
      lease.until = Math.max(lease.until, Date.parse(at) + lease.claim.body.lease * 1000);
    } else if (["release", "done", "fail", "resolve"].includes(kind)) {
      running.delete(body.task);
      const isResolved = kind === "resolve" && body.outcome !== "requeue";
      lock.hasEnded = isResolved || kind === "done" || (kind === "fail" && body.final);
    }
  }
  for (const lease of running.values()) if (lease.holds) lease.lock.leases.push(lease);
  return [...byName.values()].sort((a, b) => +!a.leases.length - +!b.leases.length);
}

/**
 * @param {Board} board
 * @param {NamedLock[]} locks
 * @param {NamedLock} lock
 */
function drawLock(board, locks, { name, label, leases, hasEnded }) {
  /** @type {(...words: Child[]) => HTMLElement} */
  const row = (...words) =>
    element("p", "lock", link({ task: label }, isolated(name)), ", ", ...words);
  const holders = leases.map(({ claim, until }) => {
    const time = element("time", "", new Date(until).toISOString());
    const lapse = until <= board.given.now && ", but that lease has run out";
    return element("span", "", "held by ", board.who(claim.key), " until ", time, lapse);
  });
  if (holders.length) return row(...joined(holders, ", and "));
  if (hasEnded) return row("ended, so nobody can take it");
  const other = locks.find((each) => each.leases.length && overlap(name, each.name));
  return other
    ? row("free, but it overlaps ", isolated(other.name), ", which is held")
    : row("free");
}

/** @param {Board} board */
export function lockList(board) {
  const rows = locksOf(board);
  if (!rows.length) return null;
  return pagedList({
    name: "locks",
    rows,
    pageRows: 10,
    searchText: ({ name, leases }) =>
      `${name} ${leases.map(({ claim }) => `held by ${claim.name}`).join(" ") || "free"}`,
    draw: (shown) => shown.map((lock) => drawLock(board, rows, lock)),
  });
}

/**
 * @param {Board} board
 * @param {string} label Of any of its slots.
 */
export function lockRow(board, label) {
  const locks = locksOf(board);
  const lock = locks.find(({ name }) => name === lockName(label));
  return lock && drawLock(board, locks, lock);
}
