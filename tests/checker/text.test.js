// Frames and bodies, where JavaScript's habits differ from the format.

import assert from "node:assert/strict";
import { test } from "node:test";
import { verify } from "../../boardkit/checker/reader/verify.js";
import { jsonText } from "./stringify.js";
import { ada, Board, bo, countsOf, START } from "./support.js";

const MALFORMED = { "malformed-entry": 1 };
const DAMAGED = { "damaged-frame": 1 };
const base64 = (text) => Buffer.from(text).toString("base64");
const nested = (depth) => `{"a":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`;

const BODIES = [
  ["a duplicate key", '{"a":1,"\\u0061":1}', MALFORMED],
  ["a duplicate __proto__", '{"a":{"__proto__":1,"__proto__":1}}', MALFORMED],
  ["keys that every object inherits", '{"constructor":1,"toString":2,"__proto__":3}', {}],
  ["a lone surrogate", '{"a":"\\ud83d"}', MALFORMED],
  ["a lone surrogate in a key", '{"\\ude80":1}', MALFORMED],
  ["an escaped pair of surrogates", '{"a":"\\ud83d\\ude80\\\\"}', {}],
  ["a bare control character", '{"a":"\x01"}', MALFORMED],
  ["a bare line separator", '{"a":"\u2028"}', {}],
  ["an unknown escape", '{"a":"\\x41"}', MALFORMED],
  ["an open string", '{"a":"b\\"}', MALFORMED],
  ["a trailing comma", '{"a":[1,]}', MALFORMED],
  ["text after the object", "{} {}", MALFORMED],
  ["white space that is not JSON's", '{"a":\f1}', MALFORMED],
  ["a leading zero", '{"a":01}', MALFORMED],
  ["NaN", '{"a":NaN}', MALFORMED],
  ["a number that overflows", '{"a":-1e309}', MALFORMED],
  ["a number that underflows", '{"a":1e-999}', {}],
  ["a number of 100 characters", `{"a":-${"9".repeat(99)}}`, {}],
  ["a number of 101 characters", `{"a":-${"9".repeat(100)}}`, MALFORMED],
  ["64 levels", nested(64), {}],
  ["65 levels", nested(65), MALFORMED],
  ["30,000 levels", nested(30_000), MALFORMED],
  ["base64 with white space inside it", base64(' \n{"é":1}\r\n'), {}],
  ["base64 with a byte order mark", base64("\ufeff{}"), MALFORMED],
  ["base64 of bad UTF-8", base64(Buffer.from('{"a":"\xff"}', "latin1")), MALFORMED],
  ["base64 of a list", base64("[]"), MALFORMED],
  ["base64 with no padding", "e30", MALFORMED],
  ["base64 with spare bits", "e31=", MALFORMED],
  ["base64 with a space", "e3 0=", MALFORMED],
];

for (const [name, body, expected] of BODIES) {
  test(`a body: ${name}`, async () => {
    const board = new Board();
    board.add(ada, "constructor", body);
    assert.deepEqual(await board.counts(), expected);
  });
}

const FIELDS = [
  ['{"task":"t","priority":-0,"after":null}', {}],
  ['{"task":"t","priority":1.0}', MALFORMED],
  ['{"task":"t","max_attempts":1e0}', MALFORMED],
  ['{"task":"t","cooldown":true}', MALFORMED],
  ['{"task":"t","safety":"once\\n"}', MALFORMED],
  ['{"__proto__":{"task":"t"}}', MALFORMED],
  [`{"task":"${"🚀".repeat(200)}"}`, {}],
  [`{"task":"${"a".repeat(201)}"}`, MALFORMED],
];

for (const [body, expected] of FIELDS) {
  test(`a task: ${[...body].slice(0, 40).join("")}`, async () => {
    const board = new Board();
    board.add(ada, "task", body);
    assert.deepEqual(await board.counts(), expected);
  });
}

const RETRIES = [
  ['{"a":1,"b":"é"}', '{"b":"\\u00e9", "a":1}', "retried-entry"],
  ['{"a":-0}', '{"a":0}', "retried-entry"],
  ['{"a":1.0}', '{"a":10e-1}', "retried-entry"],
  ['{"a":1}', '{"a":1.0}', "id-conflict"],
  ['{"a":-0.0}', '{"a":0.0}', "id-conflict"],
  ['{"a":9007199254740992}', '{"a":9007199254740993}', "id-conflict"],
  ['{"a":null}', "{}", "id-conflict"],
  ['{"__proto__":1}', '{"__proto__":2}', "id-conflict"],
];

for (const [first, second, code] of RETRIES) {
  test(`${first} and then ${second} under one id: ${code}`, async () => {
    const board = new Board();
    const { id } = board.add(ada, "x-note", first);
    board.add(ada, "x-note", second, { id });
    assert.deepEqual(await board.counts(), { [code]: 1 });
  });
}

test("saved progress keeps big integers and __proto__", async () => {
  const saved = '{"__proto__":{"row":7},"big":12345678901234567891,"double":1.5e+20}';
  const board = new Board();
  board.add(ada, "task", { task: "__proto__" });
  const { id } = board.add(bo, "claim", { task: "__proto__", attempt: 1, lease: 60 });
  board.add(bo, "renew", `{"task":"__proto__","claim":"${id}","checkpoint":${saved}}`);
  const [{ checkpoint }] = (await board.verdict()).tasks;
  assert.equal(checkpoint.big, 12345678901234567891n);
  assert.equal(jsonText(checkpoint), saved);
});

const FRAMES = [
  [{ at: "2024-02-29T00:00:00.000Z" }, {}],
  [{ at: "1970-01-01T00:00:00.000Z" }, {}],
  [{ at: "2026-02-29T00:00:00.000Z" }, DAMAGED],
  [{ at: "2026-01-01T24:00:00.000Z" }, DAMAGED],
  [{ at: "2016-12-31T23:59:60.000Z" }, DAMAGED],
  [{ at: "1969-12-31T23:59:59.999Z" }, DAMAGED],
  [{ seconds: 300 }, {}],
  [{ seconds: 300.5 }, { "future-time": 1 }],
  [{ part: "2/1" }, DAMAGED],
  [{ part: "01/1" }, DAMAGED],
  [{ part: "1/100000" }, DAMAGED],
  [{ part: "1/99999" }, { "incomplete-entry": 1 }],
  [{ seen: 2 ** 32 + 1 }, { "history-mismatch": 1 }],
  [{ seen: 10 ** 15 }, DAMAGED],
  [{ name: "OLGA" }, { "name-clash": 1 }],
];

for (const [fields, expected] of FRAMES) {
  test(`a frame with ${JSON.stringify(fields)}`, async () => {
    const board = new Board();
    board.paste(ada, "witness", {}, fields);
    assert.deepEqual(await board.counts(), expected);
  });
}

test("a piece is not empty, and holds no |bk1", async () => {
  const board = new Board();
  board.paste(ada, "witness", "");
  board.paste(ada, "witness", '{"a":"|bk1"}');
  assert.deepEqual(await board.counts(), { "damaged-frame": 2 });
});

test("a candidate ends after 65,536 code points, counted before spaces are joined", async () => {
  const room = 65_536 - new Board().frame(ada, "witness", { a: "" }).text.trim().length;
  const board = new Board();
  board.add(ada, "witness", { a: "🚀".repeat(room) });
  assert.deepEqual(await board.counts(), {});
  board.text = board.text.replace("witness ada", "witness  ada");
  assert.deepEqual(await board.counts(), DAMAGED);
});

test("a body may have 16 MiB of UTF-8, and no more", async () => {
  for (const [extra, expected] of [
    ["", {}],
    ["a", MALFORMED],
  ]) {
    const board = new Board();
    const text = "€".repeat((16 * 1024 * 1024 - '{"a":"aa"}'.length) / 3);
    board.addInParts(ada, "witness", `{"a":"aa${extra}${text}"}`, 60_000);
    assert.deepEqual(await board.counts(), expected);
  }
});

test("a byte order mark, bad bytes and other white space change nothing", async () => {
  const board = new Board();
  board.add(ada, "post", { thread: "\ufffd", text: "one two" });
  const clean = await board.verdict();
  assert.deepEqual([clean.findings, clean.threads], [[], [{ thread: "\ufffd", posts: 1 }]]);
  const [before, after] = board.text.split("\ufffd");
  for (const text of [
    new Uint8Array(Buffer.from(`\ufeff${board.text}`)).buffer,
    Buffer.concat([Buffer.from(before), Buffer.from([0xff]), Buffer.from(after)]),
    `${before}\ud83d${after}`,
    board.text.replaceAll(" ", "\u00a0\r\n\t"),
  ]) {
    assert.deepEqual(await verify(text, { now: START }), clean);
  }
  const emSpace = board.text.replace("one two", "one\u2003two");
  assert.deepEqual(countsOf(await verify(emSpace, { now: START })), { "bad-signature": 1 });
});
