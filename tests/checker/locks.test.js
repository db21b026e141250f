// Sections 5 and 7 on locks.

import assert from "node:assert/strict";
import { test } from "node:test";
import { locksOf, unheldInWords } from "../../boardkit/checker/viewer/locks.js";
import { ada, Board, bo, olga, START } from "./support.js";

const task = "lock:1:deploy";
const LOCK = { task, safety: "idempotent", needs: ["boardkit-run", "boardkit-lock"] };

function withLock(fields) {
  const board = new Board();
  board.add(ada, "task", { ...LOCK, ...fields });
  return board;
}

const claim = (board, attempt) =>
  board.add(bo, "claim", { task, attempt, lease: 1 }, { seconds: attempt }).id;

const statusesOf = async (board) => (await board.verdict()).statuses.map(({ status }) => status);

test("the need alone lifts max_attempts from takeovers, failures and doubt", async () => {
  const board = withLock({ needs: ["boardkit-lock"], max_attempts: 1 });
  claim(board, 1);
  board.add(bo, "fail", { task, claim: claim(board, 2) });
  claim(board, 3);
  const { tasks, findings, statuses } = await board.verdict({ now: START + 60_000 });
  assert.deepEqual([tasks[0].attempt, findings, statuses[0].status], [3, [], "lease expired"]);
});

test("the need does not make a once task movable", async () => {
  const board = withLock({ safety: "once" });
  claim(board, 1);
  claim(board, 2);
  const counts = await board.counts({ now: START + 60_000 });
  assert.deepEqual(counts, { "unstealable-theft": 1, "in-doubt": 1 });
});

test("a lock is among the tasks, but has no status", async () => {
  for (const label of [task, "lock:10:a/", "lock:1::", "lock:1:\n"]) {
    const { tasks, statuses } = await withLock({ task: label }).verdict();
    assert.deepEqual([tasks[0].lock, statuses], [true, []], label);
  }
});

test("what only looks like a lock has a status", async () => {
  const labels = ["lock:0:a", "lock:01:a", "lock:1:", "lock::a", "unlock:1:a"];
  for (const fields of [
    ...labels.map((label) => ({ task: label })),
    ...LOCK.needs.map((need) => ({ needs: [need] })),
    { safety: "once" },
  ]) {
    assert.deepEqual(await statusesOf(withLock(fields)), ["queued"], JSON.stringify(fields));
  }
});

test("a lock has a status once its receipts show a fault", async () => {
  for (const [fields, doneUnder, statuses] of [
    [{}, [1], []],
    [{}, [1, 1], ["run twice"]],
    [{}, [null], ["run unclaimed"]],
    [{ approvers: [olga.key] }, [1], ["run unapproved"]],
    [{}, [0, 1], ["repeated"]],
  ]) {
    const board = withLock(fields);
    const claims = [claim(board, 1), claim(board, 2)];
    for (const at of doneUnder) board.add(bo, "done", { task, claim: claims[at] });
    assert.deepEqual(await statusesOf(board), statuses);
  }
});

/** A board with a lock for each `SLOT:NAME`. */
class LockBoard extends Board {
  #claims = new Map();

  constructor(...slots) {
    super();
    for (const slot of slots) this.add(ada, "task", { ...LOCK, task: `lock:${slot}` });
  }

  claim(slot, attempt = 1) {
    const body = { task: `lock:${slot}`, attempt, lease: 1 };
    this.#claims.set(slot, this.add(bo, "claim", body, { seconds: attempt }).id);
  }

  release(slot) {
    this.add(bo, "release", { task: `lock:${slot}`, claim: this.#claims.get(slot) });
  }

  resolve(slot, outcome) {
    this.add(olga, "resolve", { task: `lock:${slot}`, attempt: 0, outcome });
  }

  async shown() {
    const entries = [];
    await this.verdict({ onEntry: (entry) => entries.push(entry) });
    const locks = locksOf(entries);
    const stateOf = (lock) => (lock.leases.length ? "held" : unheldInWords(locks, lock).join(""));
    return Object.fromEntries(locks.map((lock) => [lock.name, stateOf(lock)]));
  }
}

test("a claim holds a lock unless an overlapping one is running", async () => {
  const names = ["/", "/a", "a", "a/", "a//", "a/b", "a/b/", "a/b/c", "ab/"];
  const begins = (outer, name) => outer.endsWith("/") && name.startsWith(outer);
  for (const first of names) {
    for (const second of names.filter((name) => name !== first)) {
      const board = new LockBoard(`1:${first}`, `1:${second}`);
      board.claim(`1:${first}`);
      board.claim(`1:${second}`);
      const holds = !begins(first, second) && !begins(second, first);
      assert.equal((await board.shown())[second] === "held", holds, `${first} ${second}`);
    }
  }
});

test("a claim that holds nothing is in the way until it is released", async () => {
  const board = new LockBoard("1:a/", "1:a/b");
  board.claim("1:a/");
  board.claim("1:a/b");
  board.release("1:a/");
  assert.deepEqual(await board.shown(), {
    "a/": "free, but it overlaps a/b, which is claimed but not held",
    "a/b": "claimed but not held",
  });
  board.claim("1:a/b", 2);
  assert.equal((await board.shown())["a/b"], "held");
  board.release("1:a/b");
  board.claim("1:a/", 2);
  assert.equal((await board.shown())["a/"], "held");
});

test("a name has ended only when all of its slots have", async () => {
  const board = new LockBoard("1:pool", "2:pool");
  board.resolve("1:pool", "cancel");
  assert.deepEqual(await board.shown(), { pool: "free" });
  board.resolve("2:pool", "cancel");
  assert.deepEqual(await board.shown(), { pool: "ended, so nobody can take it" });
  board.resolve("1:pool", "requeue");
  assert.deepEqual(await board.shown(), { pool: "free" });
});

test("10,000 held locks are worked out quickly", () => {
  const at = new Date(START).toISOString();
  const entries = Array.from({ length: 10_000 }, (_, count) => `lock:1:src/${count}/`).flatMap(
    (label) => [
      { kind: "task", effective: true, at, body: { ...LOCK, task: label } },
      { kind: "claim", effective: true, at, body: { task: label, lease: 1 } },
    ],
  );
  // Processor time, since other work may share the machine.
  const before = process.cpuUsage();
  const locks = locksOf(entries);
  assert.ok(process.cpuUsage(before).user < 1_000_000);
  assert.equal(locks.filter(({ leases }) => leases.length === 1).length, 10_000);
});
