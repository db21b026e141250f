// What callers rely on: the options, the verdict's shape, and modules that join into one script.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";
import { verify } from "../../boardkit/checker/reader/verify.js";
import { ada, Board, bo, olga, START } from "./support.js";

const SOURCE = new URL("../../boardkit/checker/reader/", import.meta.url);
const IMPORT = /^import \{ [\w, ]+ \} from "\.\/(\w+\.js)";\n/gm;

/** Every module as one script, each after those that it imports. */
function joinedScript() {
  const joined = new Map();
  const join = (name) => {
    if (joined.has(name)) return;
    const source = readFileSync(new URL(name, SOURCE), "utf8");
    for (const [, imported] of source.matchAll(IMPORT)) join(imported);
    joined.set(name, source.replace(IMPORT, "").replace(/^export /gm, ""));
  };
  readdirSync(SOURCE).forEach(join);
  return [...joined.values()].join("");
}

test("the modules join into one script, which needs only a web worker's globals", async () => {
  const script = joinedScript();
  assert.doesNotMatch(script, /<\/script|<!--/i);
  const declared = /^(?:async )?(?:function\*?|class|const|let) (\w+)/gm;
  const names = Array.from(script.matchAll(declared), ([, name]) => name);
  assert.deepEqual(names, [...new Set(names)]);
  const globals = { crypto, TextEncoder, TextDecoder, MessageChannel, DOMException, atob, btoa };
  const joined = runInNewContext(`"use strict";${script};verify`, globals);
  const board = new Board();
  assert.equal((await joined(board.text)).board, board.id);
});

test("without WebCrypto there is no verdict", async () => {
  const joined = runInNewContext(`${joinedScript()};verify`, {
    crypto: {},
    TextEncoder,
    TextDecoder,
  });
  await assert.rejects(joined(new Board().text), { reason: "no-webcrypto" });
});

test("a pinned id decides which open counts", async () => {
  const [first, second] = [new Board("members"), new Board("public")];
  const text = first.text + second.text;
  assert.equal((await verify(text)).board, first.id);
  assert.equal((await verify(text, { board: ` ${second.id.toUpperCase()}\n` })).board, second.id);
  assert.deepEqual(await first.counts({ board: second.id }), { "no-board": 1, "extra-open": 1 });
  assert.equal((await verify("")).ok, false);
});

test("a wrong argument is refused, not guessed at", async () => {
  const { text } = new Board();
  const times = ["yesterday", "2026-06-01T09:00:00", "2026-02-30T09:00:00Z", Number.NaN];
  for (const options of [{ board: "" }, { board: "abc" }, ...times.map((now) => ({ now }))]) {
    await assert.rejects(verify(text, options), { reason: "bad-input" });
  }
  await assert.rejects(verify(undefined), { reason: "bad-input" });
  for (const now of [START, new Date(START), "2026-06-01T11:00:00+02:00"]) {
    assert.equal((await verify(text, { now })).now, "2026-06-01T09:00:00.000Z");
  }
});

test("onEntry gets the accepted entries in order, each where its last part is", async () => {
  const board = new Board();
  board.addInParts(ada, "task", '{"task":"t"}', 6);
  board.add(ada, "claim", { task: "t", attempt: 1, lease: 60 });
  board.add(ada, "claim", "malformed");
  const body = { task: "t", attempt: 1, lease: 9 };
  const { id } = board.add(bo, "claim", body, { seen: 3 });
  const entries = [];
  await board.verdict({ onEntry: (entry) => entries.push(entry) });
  const at = "2026-06-01T09:00:00.000Z";
  const lost = { index: 5, kind: "claim", id, key: bo.key, name: "bo", at, line: 6, body };
  assert.deepEqual(entries.pop(), { ...lost, json: JSON.stringify(body), effective: false });
  assert.deepEqual(
    entries.map(({ kind, index, effective }) => `${index} ${kind} ${effective}`),
    ["0 open true", "2 task true", "3 claim true"],
  );
});

const SIGNED_JSON = '{"thread":"t", "data":{"b":1.0,"2":"\\u00e9é"}}';

async function postedJson(board) {
  const posted = [];
  await board.verdict({ onEntry: ({ kind, json }) => kind === "post" && posted.push(json) });
  return posted;
}

test("onEntry gives the JSON as it was signed, joined and decoded", async () => {
  const board = new Board();
  const spaced = `\n ${SIGNED_JSON}\t`;
  board.add(ada, "post", SIGNED_JSON);
  board.addInParts(ada, "post", SIGNED_JSON, 20);
  board.addInParts(ada, "post", Buffer.from(spaced).toString("base64"), 7);
  assert.deepEqual(await postedJson(board), [SIGNED_JSON, SIGNED_JSON, spaced]);
});

test("no JSON comes from a forged or refused frame with the entry's key, id and time", async () => {
  for (const other of [JSON.stringify(JSON.parse(SIGNED_JSON)), '{"thread":"other"}']) {
    const board = new Board();
    const { id } = board.paste(ada, "post", other, { board: "f".repeat(32) });
    board.text += board.frame(ada, "post", SIGNED_JSON, { id }).text.replace("1.0", "1");
    board.add(ada, "post", SIGNED_JSON, { id });
    assert.deepEqual(await board.counts(), { "foreign-frame": 1, "bad-signature": 1 });
    assert.deepEqual(await postedJson(board), [SIGNED_JSON]);
  }
});

test("a lone surrogate in place of a signed U+FFFD does not reach the JSON", async () => {
  const board = new Board();
  board.add(ada, "post", { thread: "\ufffd" });
  board.text = board.text.replace("\ufffd", "\ud800");
  assert.deepEqual(await postedJson(board), ['{"thread":"\ufffd"}']);
});

test("the root is given at any size that the log has had, and only when asked for", async () => {
  const board = new Board();
  board.paste(ada, "witness", {}, { board: "f".repeat(32) });
  board.addInParts(ada, "task", '{"task":"t"}', 2);
  const unasked = await board.verdict();
  assert.equal("rootAtSize" in unasked, false);
  for (const rootSize of [...Array(board.size + 2).keys(), 1e18]) {
    const rootAtSize = rootSize <= board.size ? board.root(rootSize) : null;
    assert.deepEqual(await board.verdict({ rootSize }), { ...unasked, rootAtSize });
  }
  for (const rootSize of [-1, 1.5, "1", Number.NaN]) {
    await assert.rejects(board.verdict({ rootSize }), { reason: "bad-input" });
  }
});

test("members have the scopes that count, and each key has one name", async () => {
  const board = new Board("members");
  board.add(olga, "grant", { key: ada.key, scopes: ["work", "fly"], name: "builder" });
  board.add(ada, "witness", {});
  board.add(olga, "grant", { key: bo.key, scopes: [], name: "Builder" });
  board.add(olga, "witness", {}, { name: "boss" });
  const { members, names } = await board.verdict();
  assert.deepEqual(members, [
    { key: olga.key, scopes: ["post", "task", "work", "admin"], doubtFrom: null },
    { key: "*", scopes: [], doubtFrom: null },
    { key: ada.key, scopes: ["work"], doubtFrom: null },
    { key: bo.key, scopes: [], doubtFrom: null },
  ]);
  assert.deepEqual(names, { [olga.key]: "olga", [ada.key]: "ada", [bo.key]: "Builder" });
});

test("a finding shows a key by its one name, even one that is granted later", async () => {
  const board = new Board();
  board.add(ada, "witness", {}, { name: "olga", root: "0".repeat(64) });
  board.add(olga, "grant", { key: ada.key, scopes: [], name: "builder" });
  const [mismatch, clash] = (await board.verdict()).findings;
  assert.match(mismatch.message, /^builder \(/);
  assert.match(clash.message, /^the witness by builder \(\w+\) is signed olga,/);
});

test("progress is told, and other work runs in between, even with nothing to hash", async () => {
  const events = [];
  const onProgress = (progress) => {
    events.push(progress);
    setImmediate(() => events.push("other work"));
  };
  await verify("[bk1 torn\n".repeat(1024), { onProgress });
  assert.deepEqual(events[0], { frames: 256, fraction: 0.25 });
  const end = events.findIndex(({ fraction }) => fraction === 1);
  assert.ok(events.slice(0, end).includes("other work"));
});

test("past 1,000 findings of a code, one item counts the rest", async () => {
  const { findings } = await verify("[bk1 torn\n".repeat(1500));
  assert.deepEqual([findings.length, findings[0].code], [1002, "no-board"]);
  assert.deepEqual([findings.at(-1).line, findings.at(-1).count], [1001, 500]);
});

test("a status does not depend on whether its finding is listed", async () => {
  const board = new Board();
  for (let task = 0; task < 1002; task++) board.add(ada, "done", { task: `t${task}` });
  const { reason, state } = (await board.verdict()).statuses[1001];
  assert.deepEqual([reason, state], ["run-unclaimed", "missing"]);
});

test("verdicts.js answers each line, with an error where there is no verdict", () => {
  const board = new Board();
  board.add(ada, "post", { thread: "é\u2028" });
  const asked = [
    { text: board.text, board: null, now: "2026-06-02T00:00:00Z" },
    { text: board.text, board: "nonsense" },
    { base64: Buffer.from(board.text).toString("base64") },
  ];
  const program = fileURLToPath(new URL("verdicts.js", import.meta.url));
  const input = asked.map((one) => JSON.stringify(one)).join("\n");
  const printed = execFileSync(process.execPath, [program], { input, encoding: "utf8" });
  const [first, second, third] = printed.trim().split("\n").map(JSON.parse);
  assert.deepEqual(first.threads, [{ thread: "é\u2028", posts: 1 }]);
  assert.match(second.error, /32 hex digits/);
  assert.deepEqual(third.head, { size: 2, root: board.root() });
});
