// Sections 5 and 7 on locks.

import assert from "node:assert/strict";
import { test } from "node:test";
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
