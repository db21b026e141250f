// The locks, and who holds each now (format, section 7).

import { describesLock } from "../reader/locks.js";
import { element, isolated, joined, link } from "./dom.js";
import { pagedList } from "./lists.js";

/** @import { Board, ViewedEntry } from "./board.js" */
/** @import { Child } from "./dom.js" */

/**
 * @typedef {{claim: ViewedEntry, until: number}} LockLease
 *
 * @typedef {object} NamedLock All the slots of one name.
 * @property {string} name
 * @property {string} label Of the first slot.
 * @property {Set<string>} liveSlots The labels of those that are not done, failed or cancelled.
 * @property {Map<string, LockLease & {holds: boolean}>} running By label.
 * @property {LockLease[]} leases Those that hold the lock.
 */

/** @param {string} label */
const lockName = (label) => label.replace(/^lock:\d+:/, "");
/** @type {(outer: string, name: string) => boolean} */
const isFolderOf = (outer, name) => outer !== name && outer.endsWith("/") && name.startsWith(outer);
/** @type {(name: string, other: string) => boolean} */
const overlap = (name, other) => isFolderOf(name, other) || isFolderOf(other, name);
/** @param {string} name */
const foldersOf = (name) =>
  Array.from(name.slice(0, -1).matchAll(/\//g), ({ index }) => name.slice(0, index + 1));

/**
 * The held ones come first.
 * @param {ViewedEntry[]} entries
 */
export function locksOf(entries) {
  /** @type {Map<string, NamedLock>} */
  const byName = new Map();
  /** @type {Map<string, NamedLock>} */
  const byLabel = new Map();
  /**
   * Counted by folder, so that a claim need not look at every running lock.
   * @type {Map<string, number>}
   */
  const runningInside = new Map();
  for (const entry of entries) {
    const { kind, effective, body, at } = entry;
    if (!effective) continue;
    const label = body.task;
    if (kind === "task" && describesLock(body)) {
      const name = lockName(label);
      const named = byName.get(name) ?? {
        name,
        label,
        liveSlots: new Set(),
        running: new Map(),
        leases: [],
      };
      named.liveSlots.add(label);
      byName.set(name, named);
      byLabel.set(label, named);
    }
    const lock = byLabel.get(label);
    if (!lock) continue;
    const { name, liveSlots, running } = lock;
    const [folders, lease, runningBefore] = [foldersOf(name), running.get(label), running.size];
    if (kind === "claim") {
      const isOverlapped =
        runningInside.get(name) || folders.some((folder) => byName.get(folder)?.running.size);
      const until = Date.parse(at) + body.lease * 1000;
      running.set(label, { claim: entry, until, holds: !isOverlapped });
    } else if (kind === "renew" && lease) {
      lease.until = Math.max(lease.until, Date.parse(at) + lease.claim.body.lease * 1000);
    } else if (["release", "done", "fail", "resolve"].includes(kind)) {
      running.delete(label);
      const isResolved = kind === "resolve" && body.outcome !== "requeue";
      if (isResolved || kind === "done" || (kind === "fail" && body.final)) liveSlots.delete(label);
      else liveSlots.add(label);
    }
    for (const folder of folders) {
      runningInside.set(folder, (runningInside.get(folder) ?? 0) + running.size - runningBefore);
    }
  }
  const locks = [...byName.values()];
  for (const lock of locks) lock.leases = [...lock.running.values()].filter(({ holds }) => holds);
  return locks.sort((a, b) => +!a.leases.length - +!b.leases.length);
}

/**
 * The state of a lock that nobody holds, in words around the name of any lock that is in its way.
 * @param {NamedLock[]} locks With the held ones first.
 * @param {NamedLock} lock
 */
export function unheldInWords(locks, { name, liveSlots, running }) {
  if (!liveSlots.size) return ["ended, so nobody can take it"];
  // A claim that won but holds nothing is in the way too, until it is released.
  const other = locks.find((each) => each.running.size && overlap(name, each.name));
  const state = other?.leases.length ? "held" : "claimed but not held";
  if (other) return ["free, but it overlaps ", other.name, `, which is ${state}`];
  return [running.size < liveSlots.size ? "free" : "claimed but not held"];
}

/**
 * @param {Board} board
 * @param {NamedLock[]} locks
 * @param {NamedLock} lock
 */
function drawLock(board, locks, lock) {
  const { name, label, leases } = lock;
  /** @type {(...words: Child[]) => HTMLElement} */
  const row = (...words) =>
    element("p", "lock", link({ task: label }, isolated(name)), ", ", ...words);
  const holders = leases.map(({ claim, until }) => {
    const time = element("time", "", new Date(until).toISOString());
    const lapse = until <= board.given.now && ", but that lease has run out";
    return element("span", "", "held by ", board.who(claim.key), " until ", time, lapse);
  });
  if (holders.length) return row(...joined(holders, ", and "));
  const [before, other, after] = unheldInWords(locks, lock);
  return row(before, other && isolated(other), after);
}

/** @param {Board} board */
export function lockList(board) {
  const rows = locksOf(board.given.entries);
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
  const locks = locksOf(board.given.entries);
  const lock = locks.find(({ name }) => name === lockName(label));
  return lock && drawLock(board, locks, lock);
}
