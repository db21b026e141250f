// Section 10, and the words that the page shows in place of boxes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { viewedEntries } from "../../boardkit/checker/page/entries.js";
import { standingsOf } from "../../boardkit/checker/page/standing.js";
import { ada, Board, bo, olga } from "./support.js";

const [secret, blob, falseRoot] = ["5", "b", "0"].map((digit) => digit.repeat(64));
const sealed = { secret, box: "AAAA" };
const task = "t";

function withAda(access = "private") {
  const board = new Board(access);
  board.add(olga, "grant", { key: ada.key, scopes: ["post", "task", "work"] });
  return board;
}

const make = (board, fields) => board.add(ada, "secret", { secret, for: {} }, fields);
const post = (board, fields) => board.add(ada, "post", { thread: "t", sealed }, fields);
const grantBo = (board, scopes, fields) =>
  board.add(olga, "grant", { key: bo.key, scopes }, fields);

async function retiredLines(board) {
  const { findings } = await board.verdict();
  return findings.filter(({ code }) => code === "retired-secret").map(({ line }) => line);
}

test("read counts only on a private board, and allows only what any scope allows", async () => {
  const counts = { private: { "out-of-scope": 1 }, members: { outsider: 2 } };
  for (const [access, expected] of Object.entries(counts)) {
    const board = withAda(access);
    grantBo(board, ["read"]);
    board.paste(bo, "witness", {});
    board.paste(bo, "post", { thread: "t" });
    assert.deepEqual(await board.counts(), expected);
  }
});

test("a grant to * gives no scope, and retires nothing", async () => {
  const board = withAda();
  make(board);
  board.add(olga, "grant", { key: "*", scopes: ["post", "read"] });
  board.paste(bo, "witness", {});
  post(board);
  assert.deepEqual(await board.counts(), { outsider: 1 });
});

test("sealed is left out of comparisons only on a private board", async () => {
  const counts = {
    private: { "retried-entry": 1 },
    members: { "id-conflict": 1, "task-conflict": 1 },
  };
  for (const [access, expected] of Object.entries(counts)) {
    const board = withAda(access);
    make(board);
    const { id } = board.add(ada, "task", { task, sealed });
    board.add(ada, "task", { task, sealed: { secret, box: "BBBB" } }, { id });
    board.add(ada, "task", { task });
    assert.deepEqual(await board.counts(), expected);
  }
});

test("a private field in the clear is a finding, unless it is null", async () => {
  for (const [kind, body, expected] of [
    ["post", { thread: "t", text: "" }, { "unsealed-entry": 1 }],
    ["post", { thread: "t", text: null, input: 1 }, {}],
    ["approval", { reason: false }, { "unsealed-entry": 1 }],
    ["x-note", { thread: "t" }, { "unsealed-entry": 1 }],
    ["x-note", { note: null, sealed: 1 }, {}],
    ["note", { text: "hi" }, {}],
  ]) {
    const board = withAda();
    board.add(ada, kind, body);
    assert.deepEqual(await board.counts(), expected, JSON.stringify(body));
  }
});

test("a secret of the wrong form makes nothing", async () => {
  const board = withAda();
  board.add(ada, "secret", { secret, for: [] });
  post(board);
  make(board);
  post(board);
  assert.deepEqual(await retiredLines(board), [4]);
});

test("a revocation retires a secret for those who saw it, and giving it again does not help", async () => {
  const board = withAda();
  make(board);
  grantBo(board, []);
  post(board, { seen: 3 });
  post(board, { seen: 4 });
  make(board);
  post(board);
  assert.deepEqual(await retiredLines(board), [6, 8]);
});

test("a secret is made retired if its maker missed a revocation, or signed a false head", async () => {
  for (const [fields, expected] of [
    [{ seen: 3 }, []],
    [{ seen: 2 }, [5, 6]],
    [{ root: falseRoot }, [6]],
    [{ seen: 2, root: falseRoot }, [5, 6]],
  ]) {
    const board = withAda();
    grantBo(board, []);
    make(board, fields);
    post(board, { seen: 3 });
    post(board);
    assert.deepEqual(await retiredLines(board), expected);
  }
});

test("a stale grant that leaves no scope retires a secret, but not for earlier entries", async () => {
  const board = withAda();
  make(board);
  grantBo(board, ["read"]);
  post(board, { seen: 99 });
  grantBo(board, ["post"], { seen: 3 });
  post(board);
  assert.deepEqual(await retiredLines(board), [7]);
});

test("a task's checkpoint is only what was saved in the clear", async () => {
  const board = withAda();
  board.add(ada, "task", { task });
  const { id: claim } = board.add(ada, "claim", { task, attempt: 1, lease: 60 });
  board.add(ada, "renew", { task, claim, checkpoint: 1 });
  board.add(ada, "renew", { task, claim, sealed });
  assert.equal((await board.verdict()).tasks[0].checkpoint, 1);
});

test("a box is erased only by an admin's well-formed entry", async () => {
  const erasure = { blobs: [blob], reason: "asked" };
  for (const [by, body, box, word] of [
    [olga, erasure, { secret, blob }, "erased"],
    [olga, erasure, "erased", "sealed"],
    [ada, erasure, { secret, blob }, "sealed"],
    [olga, { ...erasure, blobs: [blob, 1] }, { secret, blob }, "sealed"],
    [olga, { blobs: [blob] }, { secret, blob }, "sealed"],
  ]) {
    const board = withAda();
    board.add(ada, "task", { task });
    board.add(ada, "resolve", { task, attempt: 0, outcome: "cancel", sealed: box });
    board.add(by, "erase", body);
    const entries = [];
    const verdict = await board.verdict({ onEntry: (entry) => entries.push(entry) });
    const [{ why }] = standingsOf(verdict, viewedEntries(entries, verdict));
    assert.equal(why, `cancelled by ada (${ada.key.slice(0, 8)}): ${word}`);
  }
});
