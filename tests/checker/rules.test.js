// Rules of sections 3 to 9 that the conformance boards leave open.

import assert from "node:assert/strict";
import { test } from "node:test";
import { verify } from "../../boardkit/checker/reader/verify.js";
import { ada, Board, bo, olga } from "./support.js";

const task = "t";
const UNAPPROVED = { "unapproved-execution": 1 };

function withTask(fields) {
  const board = new Board();
  board.add(ada, "task", { task, ...fields });
  return board;
}

function run(board, ending = "done") {
  const { id } = board.add(bo, "claim", { task, attempt: 1, lease: 60 });
  board.add(bo, ending, { task, claim: id });
}

function move(board, { by = olga, body, ...fields } = {}) {
  const marker = board.frame(olga, "arrive", { from: "https://old.example/b" });
  board.add(by, "move", { to: "https://new.example/b", marker: marker.hash, ...body }, fields);
  return marker.text;
}

test("a scope must have been held without a break, whoever's grant gave it", async () => {
  const board = new Board();
  board.add(olga, "grant", { key: ada.key, scopes: ["post", "work"] });
  board.add(ada, "post", { thread: "kept" }, { seen: 0 });
  board.add(olga, "grant", { key: "*", scopes: ["work"] });
  board.add(olga, "grant", { key: bo.key, scopes: ["post", "work"] });
  board.add(bo, "post", { thread: "broken" }, { seen: 3 });
  board.add(bo, "post", { thread: "not yet" }, { seen: 4 });
  board.add(bo, "post", { thread: "again" }, { seen: 5 });
  assert.deepEqual(await board.counts(), { "lost-scope": 1, "out-of-scope": 1 });
  const { threads } = await board.verdict();
  assert.deepEqual(
    threads.map(({ thread }) => thread),
    ["kept", "again"],
  );
});

test("only an admin or the task's maker resolves it", async () => {
  const board = withTask({});
  board.add(bo, "task", { task });
  board.add(bo, "resolve", { task, attempt: 0, outcome: "cancel" });
  board.add(ada, "resolve", { task, attempt: 0, outcome: "cancel" });
  const { findings } = await board.verdict();
  assert.deepEqual(
    findings.map(({ code, key }) => [code, key]),
    [
      ["out-of-scope", bo.key],
      ["resolved", ada.key],
    ],
  );
});

test("a void resolve with a list in despite is no illegal move", async () => {
  const board = new Board();
  board.add(olga, "resolve", { task, attempt: 0, outcome: "cancel", despite: [] });
  assert.deepEqual(await board.counts(), {});
  board.add(olga, "resolve", { task, attempt: 0, outcome: "cancel", despite: "all" });
  assert.deepEqual(await board.counts(), { "illegal-move": 1 });
});

const APPROVALS = [
  ["a plain one", [olga.key], {}, {}, {}],
  ["one with a reason of the wrong form", [olga.key], { reason: 7 }, {}, {}],
  ["one for a task with null approvers", null, { approved: false }, {}, {}],
  ["a denial", [olga.key], { approved: false }, {}, UNAPPROVED],
  ["one that is no boolean", [olga.key], { approved: 1 }, {}, UNAPPROVED],
  ["one that had not seen the task", [olga.key], {}, { seen: 1 }, UNAPPROVED],
  [
    "one from another history",
    [olga.key],
    {},
    { root: "0".repeat(64) },
    { ...UNAPPROVED, "history-mismatch": 1 },
  ],
  ["one for an empty list", [], {}, {}, UNAPPROVED],
  ["one for a list with a bad key", [olga.key, "ada"], {}, {}, UNAPPROVED],
  ["one for approvers that are no list", olga.key, {}, {}, UNAPPROVED],
];

for (const [name, approvers, body, fields, expected] of APPROVALS) {
  test(`a run after an approval: ${name}`, async () => {
    const board = withTask({ approvers });
    board.add(olga, "approval", { task, approved: true, ...body }, fields);
    run(board);
    assert.deepEqual(await board.counts(), expected);
  });
}

test("the first answer stands, and a fail is an execution too", async () => {
  const board = withTask({ approvers: [olga.key, ada.key] });
  board.add(ada, "approval", { task, approved: false });
  board.add(olga, "approval", { task, approved: true });
  run(board, "fail");
  assert.deepEqual(await board.counts(), UNAPPROVED);
});

test("only an admin may call an unapproved task done", async () => {
  for (const [by, expected] of [
    [olga, {}],
    [ada, UNAPPROVED],
  ]) {
    const board = withTask({ approvers: [olga.key] });
    board.add(bo, "claim", { task, attempt: 1, lease: 60 });
    board.add(by, "resolve", { task, attempt: 1, outcome: "done" });
    assert.deepEqual(await board.counts(), { ...expected, resolved: 1 });
  }
});

const askAgain = { task, attempt: 0, outcome: "requeue", approvers: [bo.key] };

test("only an admin's requeue with a list of keys asks again, and never after a denial", async () => {
  for (const [by, body, approved, approvers, reason] of [
    [olga, {}, true, [bo.key], "approval"],
    [olga, {}, false, [ada.key], "denied"],
    [ada, {}, true, [ada.key], "ready"],
    [olga, { approvers: [] }, true, [ada.key], "ready"],
    [olga, { outcome: "cancel" }, true, [ada.key], "cancelled"],
  ]) {
    const board = withTask({ approvers: [ada.key] });
    board.add(ada, "approval", { task, approved });
    board.add(by, "resolve", { ...askAgain, ...body });
    board.add(bo, "approval", { task, approved: true }, { seen: board.size - 1 });
    const [status] = (await board.verdict()).statuses;
    assert.deepEqual([status.approval.approvers, status.reason], [approvers, reason]);
  }
});

test("a key's lowest doubt_from puts its approval, or its asking again, in doubt", async () => {
  for (const [key, doubts, doubtFrom, doubtedAt] of [
    [bo.key, [9, 3, 4, null], 3, 3],
    [bo.key, [4, -1, "0", 0.5], 4, null],
    [olga.key, [0], 0, 2],
    [olga.key, [3], 3, null],
    ["*", [0], null, null],
  ]) {
    const board = withTask({ approvers: [ada.key] });
    board.add(olga, "resolve", askAgain);
    board.add(bo, "approval", { task, approved: true });
    for (const doubt_from of doubts)
      board.add(olga, "grant", { key, scopes: ["admin"], doubt_from });
    const { statuses, members } = await board.verdict();
    assert.equal(members.find((member) => member.key === key).doubtFrom, doubtFrom);
    assert.equal(statuses[0].approval.doubtedAt, doubtedAt);
    assert.equal(statuses[0].reason, doubtedAt === null ? "ready" : "approval");
  }
});

test("an approval is in doubt if a thief had let its key in", async () => {
  const [admin, work] = [["admin"], ["work"]];
  const grant = (by, key, scopes) => [by, "grant", { key, scopes }];
  const approve = [bo, "approval", { task, approved: true }];
  for (const [reason, ...entries] of [
    ["approval", grant(ada, bo.key, admin), approve],
    ["approval", grant(ada, "*", admin), approve],
    ["approval", grant(ada, bo.key, admin), grant(bo, bo.key, admin), approve],
    ["approval", grant(ada, bo.key, admin), approve, grant(olga, bo.key, admin)],
    ["approval", grant(olga, bo.key, []), grant(ada, bo.key, work), approve],
    ["ready", grant(ada, bo.key, work), approve],
    ["ready", approve, grant(ada, bo.key, admin)],
    ["ready", grant(ada, bo.key, admin), grant(olga, bo.key, admin), approve],
    ["ready", grant(olga, bo.key, admin), grant(ada, bo.key, admin), approve],
    ["ready", grant(olga, bo.key, work), grant(ada, "*", admin), approve],
  ]) {
    const board = withTask({ approvers: [bo.key] });
    board.add(olga, "grant", { key: ada.key, scopes: admin });
    for (const entry of entries) board.add(...entry);
    board.add(olga, "grant", { key: ada.key, scopes: [], doubt_from: 0 });
    assert.equal((await board.verdict()).statuses[0].reason, reason, board.text);
  }
});

test("a timer binds workers, and changes no verdict", async () => {
  const board = withTask({ not_before: "2099-01-01T00:00:00.000Z" });
  run(board);
  const { findings, tasks } = await board.verdict();
  assert.deepEqual([findings, tasks[0].state], [[], "done"]);
});

test("a fail parks a task that is queued again, by its not_before alone", async () => {
  const not_before = "2099-01-01T00:00:00.000Z";
  for (const [fields, expected] of [
    [{ not_before }, "parked"],
    [{ not_before, wakes_on: [task] }, "parked"],
    [{ not_before, final: true }, "failed"],
    [{ not_before: "2000-01-01T00:00:00.000Z" }, "ready"],
    [{ not_before: "2099-01-01T00:00:00Z" }, "ready"],
    [{ wakes_on: ["other"] }, "ready"],
  ]) {
    const board = withTask({ safety: "idempotent" });
    const { id } = board.add(bo, "claim", { task, attempt: 1, lease: 60 });
    board.add(bo, "fail", { task, claim: id, ...fields });
    const { statuses } = await board.verdict();
    assert.equal(statuses[0].reason, expected, JSON.stringify(fields));
  }
});

test("a fail that parks its task is still news", async () => {
  const board = withTask({ safety: "idempotent" });
  board.add(ada, "task", { task: "waiter" });
  const { id } = board.add(bo, "claim", { task, attempt: 1, lease: 60 });
  const waiting = board.add(bo, "claim", { task: "waiter", attempt: 1, lease: 60 });
  board.add(bo, "release", { task: "waiter", claim: waiting.id, wakes_on: [task] });
  board.add(bo, "fail", { task, claim: id, not_before: "2099-01-01T00:00:00.000Z" });
  const { statuses } = await board.verdict();
  const reasons = Object.fromEntries(statuses.map(({ label, reason }) => [label, reason]));
  assert.deepEqual(reasons, { [task]: "parked", waiter: "ready" });
});

test("a move skips to its marker, whatever the marker's signature, and says so", async () => {
  const board = new Board();
  const marker = move(board);
  board.text += board.frame(ada, "post", { thread: "late" }).text + "[bk1 torn\n".repeat(600);
  board.text += marker.replace(/sig=\w+/, `sig=${"0".repeat(128)}`);
  board.add(ada, "post", { thread: "new" });
  const { findings, threads, moves, unproven } = await board.verdict();
  assert.deepEqual([findings, threads], [[], [{ thread: "new", posts: 1 }]]);
  assert.deepEqual(
    moves.map(({ line, to }) => [line, to]),
    [[2, "https://new.example/b"]],
  );
  assert.match(unproven.join(), /move on line 2 was taken on the copy's word/);
  board.text += marker;
  assert.equal((await board.verdict()).head.size, 4, "a later copy is an ordinary frame");
});

for (const [name, how] of Object.entries({
  "by no admin": { by: ada },
  "to no string": { body: { to: null } },
  "with a short marker": { body: { marker: "ab" } },
  "from another history": { root: "0".repeat(64) },
})) {
  test(`a move ${name} takes no effect`, async () => {
    const board = new Board();
    move(board, how);
    board.add(ada, "post", { thread: "here" });
    const { moves, threads } = await board.verdict();
    assert.deepEqual([moves, threads], [[], [{ thread: "here", posts: 1 }]]);
  });
}

test("a move that had not seen the last one takes no effect", async () => {
  const board = new Board();
  const marker = move(board);
  board.text += marker;
  move(board, { seen: 1 });
  assert.equal((await board.verdict()).moves.length, 1);
});

test("there is no verdict on one place of a moved board", async () => {
  const board = new Board();
  const marker = move(board);
  await assert.rejects(board.verdict(), { name: "NoVerdict", reason: "marker-missing" });
  await assert.rejects(verify(`[bk1 torn\n${marker}${board.text}`), { reason: "starts-at-marker" });
});

test("1,000 moves are followed, and no more", async () => {
  const board = new Board();
  for (let moves = 0; moves <= 1000; moves++) {
    const marker = move(board);
    board.text += marker;
  }
  const followed = [];
  const onEntry = (entry) => entry.kind === "move" && entry.effective && followed.push(entry);
  await assert.rejects(board.verdict({ onEntry }), { reason: "too-many-moves" });
  assert.equal(followed.length, 1000);
});
