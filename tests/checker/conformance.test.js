import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { verify } from "../../boardkit/checker/reader/verify.js";
import { countsOf } from "./support.js";

const folder = new URL("../../fixtures/conformance/", import.meta.url);
const { now, boards } = JSON.parse(readFileSync(new URL("expected.json", folder), "utf8"));

test("every conformance board has a verdict to match", () => {
  const files = readdirSync(folder).filter((name) => name.endsWith(".txt"));
  assert.deepEqual(new Set(files), new Set(Object.keys(boards).map((name) => `${name}.txt`)));
});

for (const [name, expected] of Object.entries(boards)) {
  test(name, async () => {
    const verdict = await verify(readFileSync(new URL(`${name}.txt`, folder)), { now });
    const { ok, board, head, witnessed } = verdict;
    // The expected verdicts do not mark locks.
    const tasks = Object.fromEntries(verdict.tasks.map(({ task, lock, ...rest }) => [task, rest]));
    const threads = Object.fromEntries(verdict.threads.map(({ thread, posts }) => [thread, posts]));
    const findings = countsOf(verdict);
    assert.deepEqual({ ok, board, head, witnessed, findings, tasks, threads }, expected);
  });
}
